// f32 times f16 or bf16 on tensor cores, as exactly as in f32.
//
// The left operand becomes a sum of 16-bit terms, whose products with the weights are exact: two of f16, or
// three of bf16. A power of two first brings some of a row into their range. Tensor cores truncate as they
// add, so they sum only a short stretch of k, which ordinary cores then add to the rest.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

struct HalfTerms {
  HalfTerms(DType dtype, bool may_round) : dtype(dtype) {
    if (!may_round) count = dtype == DType::f16 ? 2 : 3;
  }

  struct Scale {
    Val before; ///< of the values
    Val after;  ///< of their products
  };
  /// From the largest `magnitude_bits`.
  Scale scale_for(Val largest) const;
  /// The largest first, as f32.
  Vals split(Val scaled) const;

  DType dtype;
  int64_t count = 1;
};

/// The 16-bit type that holds all values of the contraction's right operand, if there is one.
std::optional<DType> half_type_of(ContractOp op);

/// An argument of that type which is the right operand, or has its last two axes swapped.
struct StoredHalves {
  Value argument;
  bool is_transposed;
};
/// Nothing unless its lines are whole pieces of 16 bytes.
std::optional<StoredHalves> stored_halves(ContractOp op);

} // namespace fhc::cuda
