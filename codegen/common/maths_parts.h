// What the maths functions share.
#pragma once

#include "codegen/common/builder.h"

#include <limits>

namespace fhc::maths {

namespace arith = mlir::arith;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline bool is_f64(const Val& x) { return x.element().isF64(); }
inline int fraction_bits(const Val& x) { return is_f64(x) ? 52 : 23; }
inline Val widened(const Val& x) { return cast_to<arith::ExtFOp>(x.builder().ops.getF64Type(), x); }

inline Val bits_of(const Val& x) {
  return bitcast(x.builder().ops.getIntegerType(x.element().getIntOrFloatBitWidth()), x);
}

template <typename Term>
Val polynomial(const Val& x, ArrayRef<Term> terms) {
  Val sum = x.builder().constant(x.type(), terms.back());
  for (const Term term : llvm::reverse(terms.drop_back())) sum = mul_add(sum, x, term);
  return sum;
}

/// Evaluates the polynomial with the coefficients that suit the type of x.
inline Val polynomial(const Val& x, ArrayRef<float> for_f32, ArrayRef<double> for_f64) {
  return is_f64(x) ? polynomial(x, for_f64) : polynomial(x, for_f32);
}

} // namespace fhc::maths
