#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Adds the entry `train` again in two halves, so that processes can average their gradients in between:
///
///     train.gradients   the inputs of `train` for some rows, and `train.first_row` -> losses and gradients
///     train.update      those, as they are for the whole batch -> the new state, `rate` and `gradient_norm`
///
/// A cross-entropy divides by the number of labels that it does not ignore, which differs between processes.
/// If there is one, `train.counts` gives that number per row. Its mean over the whole batch is then a further
/// input of `train.gradients`, which makes the loss a mean over the rows again.
///
/// The cut lies at the results of `grad`, so whatever a model does to them sees the whole batch. It comes
/// before `differentiate`, and throws if the step cannot be cut.
void split_step(ModuleOp module);

} // namespace fhc
