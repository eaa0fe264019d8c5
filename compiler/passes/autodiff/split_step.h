#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Adds the entry `train` again in two halves, so that gradients can be averaged in between, over processes
/// or over batches:
///
///     train.gradients   the inputs of `train` for some rows, and `train.first_row` -> losses and gradients
///     train.update      those, as they are for the whole batch -> the new state, `rate` and `gradient_norm`
///
/// If the loss counts labels, `train.counts` gives the counts per row. Their means over the whole batch are
/// further inputs of `train.gradients`; label_counts.h says why.
///
/// The cut lies at the results of `grad`, so whatever a model does to them sees the whole batch. It comes
/// before `differentiate`, and throws if the step cannot be cut. `asker` is the flag or setting, for that
/// message.
void split_step(ModuleOp module, StringRef asker = "--mpi");

} // namespace fhc
