#include "compiler/analysis/memory_order.h"

#include "compiler/ir/properties.h"

namespace fhc {

std::optional<int64_t> last_long_axis(const Shape& shape) {
  const Axes axes = long_axes(shape, 0, std::ssize(shape));
  return axes.empty() ? std::nullopt : std::optional(axes.back());
}

std::optional<int64_t> follow_axis(Operation* op, int64_t axis) {
  const Shape& from = shape_of(op->getOperand(0));
  const Shape& to = shape_of(op->getResult(0));
  if (isa<BroadcastOp>(op)) return axis + std::ssize(to) - std::ssize(from);
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return llvm::find(transpose.getPermutation(), axis) - transpose.getPermutation().begin();
  if (isa<ReshapeOp>(op)) {
    for (const AxisGroup& group : axis_groups(from, to))
      if (!group.from.empty() && !group.to.empty() && group.from.back() == axis) return group.to.back();
    return std::nullopt;
  }
  return to[axis] != 1 ? std::optional(axis) : std::nullopt;
}

bool is_strided_view(Operation* op) {
  if (!isa<SliceOp, TransposeOp>(op)) return false;
  const std::optional<int64_t> before = last_long_axis(shape_of(op->getOperand(0)));
  const std::optional<int64_t> after = last_long_axis(shape_of(op->getResult(0)));
  return before && after && follow_axis(op, *before) != after;
}

DenseMap<Value, int64_t> adjacent_axes(KernelOp kernel) {
  DenseMap<Value, int64_t> axes;
  DenseMap<Value, int64_t>
      weights; // the elements of the argument that decides, since a small one stays in cache
  const auto note = [&](Value value, std::optional<int64_t> axis, int64_t weight) {
    if (!axis || weight <= weights.lookup(value)) return;
    axes[value] = *axis;
    weights[value] = weight;
  };
  for (const Value argument : kernel.getBody()->getArguments())
    note(argument, last_long_axis(shape_of(argument)), element_count(shape_of(argument)).max());

  for (Operation& op : kernel.getBody()->without_terminator()) {
    if (is_hero(&op)) continue;
    const Value result = op.getResult(0);
    if (reads_panels(&op))
      note(result, 0, weights.lookup(op.getOperand(0)));
    else if (isa<GatherOp>(op))
      note(result, last_long_axis(shape_of(result)), element_count(shape_of(result)).max());
    else
      for (const Value operand : op.getOperands())
        if (const auto known = axes.find(operand); known != axes.end())
          note(result, follow_axis(&op, known->second), weights[operand]);
  }
  return axes;
}

} // namespace fhc
