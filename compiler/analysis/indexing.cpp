#include "compiler/analysis/indexing.h"

namespace fhc {
namespace {

/// Gives null unless the value has exactly one use, apart from its names.
mlir::OpOperand* sole_use(Value value) {
  const auto uses =
      llvm::filter_to_vector(llvm::make_pointer_range(value.getUses()),
                             [](mlir::OpOperand* use) { return !isa<NameOp>(use->getOwner()); });
  return uses.size() == 1 ? uses.front() : nullptr;
}

/// Goes back through conversions to floats, and through ops of the kind `Kind`.
template <typename Kind>
Value behind(Value value) {
  while (value.getDefiningOp<Kind>() || (value.getDefiningOp<ConvertOp>() && is_float(type_of(value).dtype)))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

} // namespace

std::optional<IndexUse> index_use_of(Operation* op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return {{gather.getIndices(), shape_of(gather.getInput())[gather.getAxis()]}};
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return {{scatter.getIndices(), shape_of(scatter)[scatter.getAxis()]}};
  return std::nullopt;
}

std::optional<IndexMask> index_mask_of(Operation* op) {
  auto gather = dyn_cast<GatherOp>(op);
  // Only then are the axes of the indices the first ones of the result.
  if (!gather || gather.getAxis() != gather.getBatchRank()) return std::nullopt;
  mlir::OpOperand* use = sole_use(gather);
  auto user = use != nullptr && use->getOwner()->getBlock() == op->getBlock()
                  ? dyn_cast<MapOp>(use->getOwner())
                  : MapOp();
  if (!user) return std::nullopt;
  const unsigned side = use->getOperandNumber();
  const bool is_branch = user.getFunction() == Function::select && side > 0;
  if (!is_branch && user.getFunction() != Function::mul) return std::nullopt;

  const Value mask = behind<BroadcastOp>(user->getOperand(is_branch ? 0 : 1 - side));
  const Shape shape = joined(Shape(type_of(gather).rank() - type_of(mask).rank(), 1), shape_of(mask));
  const int64_t rank = type_of(gather.getIndices()).rank();
  const Value condition = behind<ReshapeOp>(mask);
  if (is_float(type_of(condition).dtype) || element_count(subshape(shape, rank, std::ssize(shape))) != 1)
    return std::nullopt;
  return {{condition, subshape(shape, 0, rank), !is_branch || side == 1}};
}

} // namespace fhc
