// The reference evaluator: what a model means, computed plainly and with no code in common with codegen/.
//
// Floats are computed in f64. Constants and conversions round to their type, as does any op whose result
// is f16 or bf16; an f32 result does not. Integers are exact, and wrap as their type does.
#pragma once

#include "compiler/ir/dialect.h"
#include "compiler/reference/array.h"

namespace fhc::reference {

struct Call {
  const Sizes& sizes;
  const Arrays& inputs;
  const Arrays& parameters; ///< of the types that a checkpoint gives them
  const Arrays& state;      ///< what is missing is zeros
  /// Is asked at each read for a parameter or state that those lack, so that they need not all be in memory.
  function_ref<Array(StringRef name)> load = nullptr;
};

struct Results {
  Arrays outputs;
  Arrays state; ///< that of the call, with what the entry writes replaced
};

/// Is shown each value as soon as it is computed, and may change its elements.
using Observer = function_ref<void(Value, Array&)>;

/// Runs an entry of a module that no pass has optimised; gradients need `decompose_attention` and
/// `differentiate` first. Throws fh::ModelError if the call does not fit it.
Results evaluate(ModuleOp module, StringRef entry, const Call& call, Observer observe = nullptr);

} // namespace fhc::reference
