#include "compiler/analysis/splits.h"

#include "compiler/ir/properties.h"

#include <llvm/ADT/TypeSwitch.h>

#include <map>
#include <numeric>

namespace fhc {
namespace {

using Demands = DenseMap<Value, Along>;

Along through_reshape(ReshapeOp op, const Along& result) {
  const Shape& from = shape_of(op.getInput());
  for (const AxisGroup& group : axis_groups(from, shape_of(op)))
    if (!group.to.empty() && !group.from.empty() && group.to[0] == result.axis)
      return {group.from[0], common_grain(result.grain, from[group.from[0]])};
  return {};
}

/// What a piece of the op's result needs of an operand.
Along demand_on(mlir::OpOperand& operand, const Along& result) {
  Operation* any = operand.getOwner();
  if (!result.is_cut()) return {};
  if (auto reshape = dyn_cast<ReshapeOp>(any)) return through_reshape(reshape, result);
  const Shape& from = shape_of(operand.get());
  const Shape& to = shape_of(any->getResult(0));
  const int64_t axis =
      llvm::TypeSwitch<Operation*, int64_t>(any)
          .Case<MapOp, ConvertOp, PinOp, ReduceOp>([&](auto) { return result.axis; })
          .Case([&](BroadcastOp) { return result.axis - (std::ssize(to) - std::ssize(from)); })
          .Case([&](TransposeOp op) { return op.getPermutation()[result.axis]; })
          .Case<SliceOp, WindowOp, ConcatOp, UpdateOp, CumsumOp>(
              [&](auto op) { return op.getAxis() == result.axis ? -1 : result.axis; })
          .Case([&](ContractOp) {
            const int64_t shared_axes = std::ssize(from) - (operand.getOperandNumber() == 0 ? 1 : 2);
            return result.axis < shared_axes ? result.axis : -1;
          })
          .Default(int64_t{-1});
  const bool follows = axis >= 0 && axis < std::ssize(from) && from[axis] == to[result.axis];
  return follows ? Along{axis, result.grain} : Along();
}

Demands propagate(KernelOp kernel, Demands demands) {
  for (Operation& op : llvm::reverse(kernel.getBody()->without_terminator())) {
    if (!demands.contains(op.getResult(0))) continue;
    const Along result = demands.at(op.getResult(0));
    for (mlir::OpOperand& operand : op.getOpOperands()) {
      const Along demand = demand_on(operand, result);
      if (const auto [known, is_new] = demands.try_emplace(operand.get(), demand); !is_new)
        known->second = meet(known->second, demand);
    }
  }
  return demands;
}

} // namespace

Along meet(const Along& a, const Along& b) {
  return a.axis == b.axis ? Along{a.axis, common_grain(a.grain, b.grain)} : Along();
}

Dim common_grain(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return std::max<int64_t>(std::gcd(a.value(), b.value()), 1);
  if (piece_length(a, b)) return b;
  return piece_length(b, a) ? a : Dim(1);
}

std::optional<int64_t> piece_length(const Dim& extent, const Dim& count) {
  const int64_t length = extent.max() / std::max<int64_t>(count.max(), 1);
  return length > 0 && count * length == extent ? std::optional(length) : std::nullopt;
}

SmallVector<Value> spaces_of(KernelOp kernel) {
  SmallVector<Value> spaces;
  for (ContractOp hero : kernel.getOps<ContractOp>()) {
    if (spaces.empty()) spaces.push_back(hero.getLhs());
    spaces.push_back(hero);
  }
  const bool is_plain = spaces.empty();
  for (const Value yielded : kernel.getYielded()) {
    auto update = yielded.getDefiningOp<UpdateOp>();
    spaces.push_back(update ? update.getPatch() : yielded);
    if (auto reshape = yielded.getDefiningOp<ReshapeOp>(); reshape && is_plain)
      spaces.push_back(reshape.getInput());
  }
  return spaces;
}

SmallVector<Cut, 0> cuts_of(KernelOp kernel) {
  const SmallVector<Value> spaces = spaces_of(kernel);
  const bool is_plain = kernel.getOps<ContractOp>().empty();
  // A matmul's results each have the rows where their views put them. A plain loop's all have one shape.
  std::map<int64_t, Demands> seeds;
  for (const Value yielded : kernel.getYielded()) {
    const Shape& shape = shape_of(yielded);
    for (const int64_t axis : long_axes(shape, 0, std::ssize(shape))) {
      if (auto cumsum = yielded.getDefiningOp<CumsumOp>(); cumsum && cumsum.getAxis() == axis) continue;
      const Along own{axis, shape[axis]};
      const Along rows = is_plain ? own : propagate(kernel, {{yielded, own}}).lookup(spaces.front());
      if (rows.is_cut()) seeds[rows.axis].try_emplace(yielded, own);
    }
  }

  SmallVector<Cut, 0> cuts;
  for (const auto& [axis, results] : seeds) {
    if (!llvm::all_of(kernel.getYielded(), [&](Value yielded) { return results.contains(yielded); }))
      continue;
    Cut cut{propagate(kernel, results)};
    cut.grain = cut.values.lookup(spaces.front()).grain;
    for (const Value space : spaces) cut.grain = common_grain(cut.grain, cut.values.lookup(space).grain);
    if (cut.grain != 1) cuts.push_back(std::move(cut));
  }
  return cuts;
}

} // namespace fhc
