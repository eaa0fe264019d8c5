#include "codegen/cuda/gemm/halves.h"

#include "codegen/cuda/gemm/tile.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

bool swaps_last_axes(TransposeOp op) {
  const ArrayRef<int64_t> order = op.getPermutation();
  const int64_t rank = std::ssize(order);
  return llvm::is_sorted(order.drop_back(2)) && order[rank - 2] == rank - 1 && order.back() == rank - 2;
}

} // namespace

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

std::optional<DType> half_type_of(ContractOp op) {
  const RightSource right = right_source(op);
  const DType stored = type_of(right.value).dtype;
  const bool is_half = right.is_exact && (stored == DType::f16 || stored == DType::bf16);
  return is_half ? std::optional(stored) : std::nullopt;
}

std::optional<StoredHalves> stored_halves(ContractOp op) {
  StoredHalves stored{op.getRhs(), false};
  bool is_reshaped = false;
  while (Operation* step = stored.argument.getDefiningOp()) {
    if (auto transpose = dyn_cast<TransposeOp>(step); transpose && !is_reshaped && swaps_last_axes(transpose))
      stored.is_transposed = !stored.is_transposed;
    else if (isa<ReshapeOp>(step) || (isa<UnpackOp>(step) && shape_of(step->getOperand(0))[2] == 1))
      is_reshaped = true;
    else if (!isa<ConvertOp>(step) ||
             !is_exact_conversion(type_of(step->getOperand(0)).dtype, type_of(stored.argument).dtype))
      return std::nullopt;
    stored.argument = step->getOperand(0);
  }
  const Shape& shape = shape_of(op.getRhs());
  const bool is_whole = is_multiple(shape[shape.size() - (stored.is_transposed ? 2 : 1)], vector_bytes / 2);
  return is_whole && type_of(stored.argument).dtype == half_type_of(op) ? std::optional(stored)
                                                                        : std::nullopt;
}

} // namespace fhc::cuda
