#include "compiler/analysis/splits.h"

#include "compiler/ir/properties.h"

#include <llvm/ADT/TypeSwitch.h>

#include <map>
#include <numeric>

namespace fhc {
namespace {

AxisSplit through_reshape(ReshapeOp op, const AxisSplit& result) {
  const Shape& from = shape_of(op.getInput());
  for (const AxisGroup& group : axis_groups(from, shape_of(op)))
    if (!group.to.empty() && !group.from.empty() && group.to[0] == result.axis)
      return {group.from[0], common_divisor(result.max_tiles, from[group.from[0]])};
  return {};
}

} // namespace

AxisSplit demand_on(mlir::OpOperand& operand, const AxisSplit& result) {
  Operation* any = operand.getOwner();
  if (!result.is_split()) return {};
  if (auto reshape = dyn_cast<ReshapeOp>(any)) return through_reshape(reshape, result);
  const Shape& from = shape_of(operand.get());
  const Shape& to = shape_of(any->getResult(0));
  const int64_t axis =
      llvm::TypeSwitch<Operation*, int64_t>(any)
          .Case<MapOp, ConvertOp, BarrierOp, ReduceOp>([&](auto) { return result.axis; })
          .Case([&](BroadcastOp) { return result.axis - (std::ssize(to) - std::ssize(from)); })
          .Case([&](TransposeOp op) { return op.getPermutation()[result.axis]; })
          .Case<SliceOp, WindowOp, ConcatOp, UpdateOp>(
              [&](auto op) { return op.getAxis() == result.axis ? -1 : result.axis; })
          .Case([&](ContractOp) {
            const int64_t shared_axes = std::ssize(from) - (operand.getOperandNumber() == 0 ? 1 : 2);
            return result.axis < shared_axes ? result.axis : -1;
          })
          .Case([&](Hero op) {
            return op.getLineAxis().value_or(result.axis) == result.axis ? -1 : result.axis;
          })
          .Default(int64_t{-1});
  const bool follows = axis >= 0 && axis < std::ssize(from) && from[axis] == to[result.axis];
  return follows ? AxisSplit{axis, result.max_tiles} : AxisSplit();
}

Demands propagate(mlir::Block& body, Demands demands,
                  function_ref<bool(Operation&, const AxisSplit&)> may_split) {
  for (Operation& op : llvm::reverse(body.without_terminator())) {
    if (!demands.contains(op.getResult(0))) continue;
    if (may_split && !may_split(op, demands.at(op.getResult(0)))) demands[op.getResult(0)] = {};
    const AxisSplit result = demands.at(op.getResult(0));
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      const AxisSplit demand = demand_on(operand, result);
      if (const auto [known, is_new] = demands.try_emplace(operand.get(), demand); !is_new)
        known->second = meet(known->second, demand);
    }
  }
  return demands;
}

AxisSplit meet(const AxisSplit& a, const AxisSplit& b) {
  return a.axis == b.axis ? AxisSplit{a.axis, common_divisor(a.max_tiles, b.max_tiles)} : AxisSplit();
}

Dim common_divisor(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return std::max<int64_t>(std::gcd(a.value(), b.value()), 1);
  if (tile_extent(a, b)) return b;
  return tile_extent(b, a) ? a : Dim(1);
}

std::optional<int64_t> tile_extent(const Dim& extent, const Dim& count) {
  const int64_t length = extent.max() / std::max<int64_t>(count.max(), 1);
  return length > 0 && count * length == extent ? std::optional(length) : std::nullopt;
}

SmallVector<Value> iteration_spaces_of(KernelOp kernel) {
  SmallVector<Value> iteration_spaces;
  for (ContractOp hero : kernel.getOps<ContractOp>()) {
    if (iteration_spaces.empty()) iteration_spaces.push_back(hero.getLhs());
    iteration_spaces.push_back(hero);
  }
  const bool is_plain = iteration_spaces.empty();
  for (const Value yielded : kernel.getYielded()) {
    auto update = yielded.getDefiningOp<UpdateOp>();
    iteration_spaces.push_back(update ? update.getPatch() : yielded);
    if (auto reshape = yielded.getDefiningOp<ReshapeOp>(); reshape && is_plain)
      iteration_spaces.push_back(reshape.getInput());
  }
  return iteration_spaces;
}

SmallVector<KernelSplit, 0> splits_of(KernelOp kernel) {
  const SmallVector<Value> iteration_spaces = iteration_spaces_of(kernel);
  const bool is_plain = kernel.getOps<ContractOp>().empty();
  // Each result of a matmul has the rows on whichever axis its views put them, so axes are matched through
  // the left operand. The results of a plain loop all have one shape.
  std::map<int64_t, Demands> seeds;
  for (const Value yielded : kernel.getYielded()) {
    const Shape& shape = shape_of(yielded);
    for (const int64_t axis : long_axes(shape, 0, std::ssize(shape))) {
      if (auto hero = yielded.getDefiningOp<Hero>(); hero && hero.getLineAxis() == axis) continue;
      const AxisSplit own{axis, shape[axis]};
      const AxisSplit rows =
          is_plain ? own : propagate(*kernel.getBody(), {{yielded, own}}).lookup(iteration_spaces.front());
      if (rows.is_split()) seeds[rows.axis].try_emplace(yielded, own);
    }
  }

  SmallVector<KernelSplit, 0> splits;
  for (const auto& [axis, results] : seeds) {
    if (!llvm::all_of(kernel.getYielded(), [&](Value yielded) { return results.contains(yielded); }))
      continue;
    KernelSplit split{propagate(*kernel.getBody(), results)};
    split.max_tiles = split.values.lookup(iteration_spaces.front()).max_tiles;
    for (const Value iteration_space : iteration_spaces)
      split.max_tiles = common_divisor(split.max_tiles, split.values.lookup(iteration_space).max_tiles);
    if (split.max_tiles != 1) splits.push_back(std::move(split));
  }
  return splits;
}

} // namespace fhc
