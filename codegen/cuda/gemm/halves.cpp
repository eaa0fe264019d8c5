#include "codegen/cuda/gemm/halves.h"

#include "codegen/cuda/gemm/tile.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {
HalfTerms::Scale HalfTerms::scale_for(Val largest) const {
  constexpr int64_t fraction_bits = 23;
  constexpr int64_t last_exponent = 254;
  const auto power_of_two = [](Val biased) {
    return bitcast(biased.builder().ops.getF32Type(), biased << fraction_bits);
  };
  // The largest magnitude gets this exponent. Both powers of two stay normal numbers.
  const int64_t top = dtype == DType::f16 ? 14 : 1;
  const Val exponent = min(max(largest >> fraction_bits, top + 1), last_exponent) - top;
  return {power_of_two(last_exponent - exponent), power_of_two(exponent)};
}

Vals HalfTerms::split(Val scaled) const {
  OpBuilder& ops = scaled.builder().ops;
  const mlir::Type narrow = dtype == DType::f16 ? mlir::Type(ops.getF16Type()) : ops.getBF16Type();
  const Val is_finite = abs(scaled) < std::numeric_limits<double>::infinity();
  Vals terms;
  for (Val rest = scaled; std::ssize(terms) < count;) {
    terms.push_back(
        cast_to<mlir::arith::ExtFOp>(ops.getF32Type(), cast_to<mlir::arith::TruncFOp>(narrow, rest)));
    rest = terms.size() == 1 ? select(is_finite, rest - terms.back(), 0) : rest - terms.back();
  }
  return terms;
}

bool has_copyable_halves(ContractOp op) {
  const OperandStorage right = right_storage_of(op);
  const bool is_transposed = right.layout == OperandLayout::transposed;
  return right.is_16_bit() && right.is_exact && (is_transposed || right.layout == OperandLayout::row_major) &&
         is_multiple(type_of(op.getRhs()).extent(is_transposed ? -2 : -1), vector_bytes / 2);
}

} // namespace fhc::cuda
