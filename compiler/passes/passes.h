// The passes on the fh dialect, one to a file. compiler/driver/pipeline.cpp puts them in order.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Records on each entry what a call must satisfy for no op to reach outside a tensor.
void derive_checks(ModuleOp module);

/// Replaces a matmul, a softmax and a second matmul by attention.
void raise_attention(ModuleOp module);

/// Replaces the divisions and powers of spelt-out norms and activations by cheaper ops.
void reduce_strength(ModuleOp module);

/// Replaces each request for a gradient by a backward graph. Warns of a parameter that a loss does not
/// reach, and fails, with a diagnostic, at an op that has no rule.
llvm::LogicalResult differentiate(ModuleOp module);

/// Writes attention in simpler ops. The evaluator needs this before `differentiate`.
void decompose_attention(ModuleOp module);

/// Moves the sums that a scan only adds to, such as a weight's gradient, to one op after it.
void hoist_sums(ModuleOp module);

/// Puts a forward and a backward pass into a loop over blocks of samples, whose iterations are independent.
void block_samples(ModuleOp module);

/// Puts a wide matmul, the softmax that follows it and their backward pass into a scan over blocks of rows.
void block_logits(ModuleOp module);

/// With `train.precision = "bf16"`, rounds the operands of a training step's matmuls and attention.
void mix_precision(ModuleOp module);

/// Runs a scan with a large state one tile at a time, where tiles of the state never meet.
void tile_scans(ModuleOp module);

/// Replaces each scan by a loop, or by its body if it takes one step.
void lower_scans(ModuleOp module);

/// Notes which state belongs to a language model's sequence, and where its attention's keys lie in the text.
/// If the module has several slots, each entry that uses such state gets the size "slot".
void mark_sequences(ModuleOp module);

/// If the module has several slots, adds an entry that does the work of `next` for several sequences at once.
void batch_sequences(ModuleOp module);

/// Adds variants of each entry for calls in which a size of its inputs is 1, or on a GPU is small.
void specialise(ModuleOp module);

/// Removes dead, repeated and trivial ops. No result changes by a bit.
void simplify(ModuleOp module);

/// Moves slices toward the inputs, so that rows which nobody reads are not computed.
void narrow(ModuleOp module);

/// Rewrites convolutions by frozen 3 x 3 filters so that they multiply less, and packs those filters.
void apply_winograd(ModuleOp module, int64_t panel_width);

/// Stores the parameters that contractions read as panels of `panel_width` rows side by side.
void pack_weights(ModuleOp module, int64_t panel_width);

/// Has every quantized matrix read from panels of `panel_width` rows, in which frozen ones are stored.
void interleave_blocks(ModuleOp module, int64_t panel_width);

/// Replaces what depends only on frozen parameters by a parameter that its packer computes.
void fold_weights(ModuleOp module, int64_t panel_width);

/// Packs, in each call, the right operands that are not frozen and that are read many times.
void pack_in_call(ModuleOp module, int64_t panel_width);

/// Swaps a contraction's operands where that spares a transpose, and splits a long sum into a small result.
void shape_contractions(ModuleOp module);

/// Does a reduction of many elements into few in two levels, of which the first can use all threads.
void split_reductions(ModuleOp module);

/// Stores a concat of very many parts by a chain of updates, so that no one kernel holds them all.
void split_concats(ModuleOp module);

/// Replaces all tensor ops in entries by launches of kernels.
void fuse(ModuleOp module);

/// Lets contractions and attention in f32 round their operands, as --tf32 does. It follows `fuse`, which
/// settles how operands are stored.
void lower_precision(ModuleOp module);

/// Gives the activations one scale for each row where the weights are bytes with one for each channel, and
/// counts those contractions. That changes results, so it is applied as a model is loaded, before any check.
int64_t scale_rows(ModuleOp module);

/// Gives every tensor of an entry a place, updating in place where no reader remains.
void plan_memory(ModuleOp module);

/// Keeps one of each set of equal kernels.
void merge_kernels(ModuleOp module);

/// For a GPU: groups a planned module's launches into few waves, and plans the arena again for those.
void plan_waves(ModuleOp module);

} // namespace fhc
