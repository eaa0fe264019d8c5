// Matches a model's parameters with the tensors of a checkpoint. What the model says about those through
// dsl/fh/formats/tensor_rules.h arrives as an attribute of the module, which a model that says nothing lacks:
//
//     fh.tensor_rules = [["rename", "*.gamma", "*.weight", 0], ["skip", "pooler.*", "", 0], ...]
#pragma once

#include "compiler/ir/dialect.h"
#include "runtime/checkpoints/checkpoint.h"

namespace fhc {

fh::io::TensorNames tensor_names(ModuleOp model);

/// Returns whether the rules gave a tensor another name or found a tie broken. The model has then been
/// described from the wrong tensors, and has to be described again.
bool apply_tensor_rules(ModuleOp model, fh::io::Checkpoint& checkpoint);

/// Throws unless the checkpoint has every parameter. A tensor that is left over is an error or a warning, as
/// Checkpoint::check_unused says.
void match_parameters(ModuleOp model, fh::io::Checkpoint& checkpoint);

} // namespace fhc
