#include "compiler/analysis/tiling.h"

#include "compiler/ir/properties.h"

#include <numeric>

namespace fhc {
namespace {

/// Wider groups would leave too few tiles to share among threads.
constexpr int64_t max_group_width = 256;

Tiling transposed(Tiling tiling, ArrayRef<int64_t> permutation) {
  for (Axes* axes : {&tiling.rows, &tiling.columns})
    for (int64_t& axis : *axes) axis = llvm::find(permutation, axis) - permutation.begin();
  return tiling;
}

/// Fails if a group of axes is not a run within `axes`.
std::optional<Axes> regrouped(ArrayRef<int64_t> axes, ArrayRef<AxisGroup> groups) {
  Axes result;
  while (!axes.empty()) {
    const auto* group = llvm::find_if(groups, [&](const AxisGroup& candidate) {
      return axes.take_front(candidate.from.size()) == ArrayRef<int64_t>(candidate.from);
    });
    if (group == groups.end()) return std::nullopt;
    result.append(group->to.begin(), group->to.end());
    axes = axes.drop_front(group->from.size());
  }
  return result;
}

std::optional<Tiling> reshaped(const Tiling& tiling, const Shape& from, const Shape& to) {
  const SmallVector<AxisGroup> groups = axis_groups(from, to);
  const std::optional<Axes> rows = regrouped(tiling.rows, groups);
  const std::optional<Axes> columns = regrouped(tiling.columns, groups);
  if (!rows || !columns) return std::nullopt;
  return Tiling{*rows, *columns, tiling.hero_columns, tiling.groups};
}

/// After elements have moved along `axis`, only the column axes outside it still separate groups.
std::optional<Tiling> mixed_along(Tiling tiling, int64_t axis, const Shape& result) {
  const int64_t* place = llvm::find(tiling.columns, axis);
  if (place == tiling.columns.end() || !tiling.hero_columns.is_static() ||
      !element_count(extents(result, tiling.columns)).is_static())
    return std::nullopt;
  tiling.groups =
      std::gcd(tiling.groups, element_count(extents(result, {tiling.columns.begin(), place})).value());
  if (result[axis] == 1) tiling.columns.erase(place);
  if (tiling.group_width() > max_group_width) return std::nullopt;
  return tiling;
}

/// Handles the maximum of each group of adjacent columns, which quantizing needs. Each vector of the group's
/// consumers computes it again, so sums, which are common and often long, are left to a kernel of their own.
std::optional<Tiling> reduced_within_groups(const Tiling& tiling, ReduceOp op) {
  if (op.getFunction() != Function::max || tiling.columns.size() < 2 ||
      op.getAxes() != ArrayRef<int64_t>(tiling.columns.back()))
    return std::nullopt;
  return mixed_along(tiling, tiling.columns.back(), shape_of(op));
}

/// Handles the reverse of such a maximum: one number for each group is broadcast along a last axis.
std::optional<Tiling> spread_within_groups(Tiling tiling, BroadcastOp op) {
  const fh::Type& result = type_of(op);
  if (tiling.groups == 0 || !result.extent(-1).is_static() ||
      type_of(op.getInput()) != result.with_extent(-1, 1))
    return std::nullopt;
  tiling.columns.push_back(result.rank() - 1);
  return tiling;
}

std::optional<Tiling> agreed(mlir::ValueRange operands, function_ref<const Tiling*(Value)> of_operand) {
  std::optional<Tiling> result;
  for (const Value operand : operands) {
    const Tiling* tiling = of_operand(operand);
    if (tiling == nullptr) continue;
    if (!result) result = *tiling;
    if (tiling->rows != result->rows || tiling->columns != result->columns ||
        tiling->hero_columns != result->hero_columns)
      return std::nullopt;
    result->groups = std::gcd(result->groups, tiling->groups);
  }
  return result;
}

} // namespace

Tiling tiling_of(ContractOp hero) {
  const Shape& shape = shape_of(hero);
  const int64_t last = std::ssize(shape) - 1;
  return {long_axes(shape, 0, last), long_axes(shape, last, last + 1), shape[last]};
}

std::optional<Tiling> tiling_of(Operation* op, function_ref<const Tiling*(Value)> of_operand) {
  std::optional<Tiling> tiling = agreed(op->getOperands(), of_operand);
  if (!tiling || op->getNumResults() != 1) return std::nullopt;
  const Shape& result = shape_of(op->getResult(0));
  if (element_count(result) == 0) return std::nullopt;

  if (isa<MapOp, ConvertOp>(op)) return tiling;
  if (auto update = dyn_cast<UpdateOp>(op); update && of_operand(update.getTarget()) == nullptr)
    return tiling;
  if (auto transpose = dyn_cast<TransposeOp>(op)) return transposed(*tiling, transpose.getPermutation());
  if (auto reshape = dyn_cast<ReshapeOp>(op)) return reshaped(*tiling, shape_of(reshape.getInput()), result);
  if (auto slice = dyn_cast<SliceOp>(op)) return mixed_along(*tiling, slice.getAxis(), result);
  if (auto concat = dyn_cast<ConcatOp>(op)) return mixed_along(*tiling, concat.getAxis(), result);
  if (auto reduce = dyn_cast<ReduceOp>(op)) return reduced_within_groups(*tiling, reduce);
  if (auto broadcast = dyn_cast<BroadcastOp>(op)) return spread_within_groups(*tiling, broadcast);
  return std::nullopt;
}

Tilings tilings_in(KernelOp kernel) {
  Tilings tilings;
  const auto known = [&](Value value) {
    const auto found = tilings.find(value);
    return found == tilings.end() ? nullptr : &found->second;
  };
  for (Operation& op : kernel.getBody()->without_terminator()) {
    if (auto hero = dyn_cast<ContractOp>(op))
      tilings[hero] = tiling_of(hero);
    else if (const std::optional<Tiling> tiling = tiling_of(&op, known))
      tilings[op.getResult(0)] = *tiling;
  }
  return tilings;
}

} // namespace fhc
