// How an operand of a hero is stored: its buffer, its type or format, its layout and the views on the way.
//
// Heroes take f32 operands, and what lies in memory is behind conversions and views. For
//
//     %w = fh.unpack %panels : bf16[256, 1024, 16] -> bf16[4096, 1024]
//     %y = fh.contract %x, (fh.convert %w to f32)
//
// the right operand has the buffer %panels, the type bf16 and the layout `panels`, of width 16. The passes,
// the generators of both back ends and `fhc explain` all ask here, so they agree on what is a fast path.
#pragma once

#include "compiler/ir/interleaving.h"

namespace fhc {

/// How the operand, taken as [..., N, K], lies in its buffer.
enum class OperandLayout : uint8_t {
  computed,     ///< it is no view of a buffer
  scaled_bytes, ///< it is computed as int8 codes times scales, as an int8 cache is read
  row_major,    ///< the buffer holds it densely, with K innermost
  transposed,   ///< the buffer holds it densely, with its last two axes swapped
  panels,       ///< the buffer is [panels, K, panel width]; the matrices of a batch follow one another
  blocks,       ///< the buffer holds it as a quantized matrix; see interleaving.h
  strided,      ///< it is some other view of the buffer
};

struct OperandStorage {
  bool is_16_bit() const { return dtype == DType::f16 || dtype == DType::bf16; }
  /// Whether the buffer holds panels or quantized blocks, in whichever way the operand views them.
  bool is_packed() const { return panel_width > 0 || quantized; }
  /// Whether the operand is all of the buffer's tensor, at most with its axes in another order.
  bool is_whole() const { return buffer && llvm::all_of(views, llvm::IsaPred<TransposeOp>); }
  /// The operand must be quantized.
  Format format() const { return format_of(DequantizeOp(quantized).getFormat()); }

  OperandLayout layout = OperandLayout::computed;
  /// In a kernel this is an argument. Before fusion it may be a read, an input or what is unpacked.
  Value buffer = {};
  /// The operand is a view of this value, perhaps widened. It is the buffer unless something computes or
  /// rounds.
  Value source = {};
  /// The type of `source`, which holds every value of the operand.
  DType dtype = DType::f32;
  /// Whether no conversion between the buffer and the operand rounds.
  bool is_exact = true;
  /// The views from the operand back to the buffer's tensor, which give the index. `unpack` is not listed.
  SmallVector<Operation*> views = {};
  /// The rows in a panel of the buffer, or 0 if it has no panels.
  int64_t panel_width = 0;
  /// The op that decodes the buffer, if that holds quantized blocks.
  DequantizeOp quantized = {};
  /// The op that picks each matrix of the batch from a stack. The layout is then the stack's.
  GatherOp experts = {};

  /// The operand before its last transposes and widenings, which is the cheapest form of it to pack.
  Value matrix = {};
  bool is_matrix_transposed = false;

  // These describe the layout `scaled_bytes`. Both values have the shape of `source`.
  Value codes = {};
  Value scales = {};
  int64_t scaled_run = 0; ///< This many neighbours along K share a scale.
};

OperandStorage storage_of(Value operand);

/// Whether the op picks whole matrices from a stack [experts, N, K], as a mixture of experts does.
bool picks_matrices(GatherOp op);
inline int64_t expert_count(GatherOp op) { return shape_of(op.getInput())[0].value(); }
/// Gives the op that picks the right operand's matrices from a stack, or null.
GatherOp experts_of(ContractOp op);
/// Gives `storage_of` the right operand, but also sees the stack behind `experts_of`. A generator that asks
/// this must find each matrix through its index.
OperandStorage right_storage_of(ContractOp op);

/// Whether the op transposes each matrix of a batch.
bool swaps_last_axes(Operation* view);

/// If K merges axes that lie apart in memory, as in a convolution's windows, gives the operand with those
/// axes still apart. Otherwise gives null.
Value with_unmerged_k(Value operand);

/// Gives the format's name or the type, such as "q4_0" or "bf16".
std::string stored_type_name(const OperandStorage& storage);
/// Gives words such as "bf16 in panels of 16".
std::string describe_storage(const OperandStorage& storage);

} // namespace fhc
