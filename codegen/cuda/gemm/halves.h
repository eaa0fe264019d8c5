// Split-precision multiplication: f32 times f16 or bf16 on tensor cores, as exactly as in f32.
//
// The left operand becomes a sum of 16-bit terms, whose products with the weights are exact: two terms of
// f16, or three of bf16. In f16, x w = hi w + lo w, where hi = round(x) and lo = round(x - hi). A power of
// two first scales the values into the terms' range. Tensor cores truncate as they add, so they sum only a
// short stretch of K, which CUDA cores then add to the rest.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

struct HalfTerms {
  HalfTerms(DType dtype, bool may_round) : dtype(dtype) {
    if (!may_round) count = dtype == DType::f16 ? 2 : 3;
  }

  struct Scale {
    Val before; ///< The values are multiplied by this.
    Val after;  ///< Their products are multiplied by this.
  };
  /// Chooses the scale from the largest `magnitude_bits` of the values.
  Scale scale_for(Val largest) const;
  /// Gives the terms as f32, the largest first.
  Vals split(Val scaled) const;

  DType dtype;
  int64_t count = 1;
};

/// Tells whether the right operand can be copied as it lies: its buffer holds it densely in a 16-bit type, in
/// lines that are whole 16-byte vectors.
bool has_copyable_halves(ContractOp op);

} // namespace fhc::cuda
