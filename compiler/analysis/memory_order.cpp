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
  if (auto view = dyn_cast<View>(op)) {
    for (const IndexRule& rule : view.getIndexMap()) {
      if (rule.operand_axes.empty() || rule.operand_axes.back() != axis || rule.terms.empty() ||
          rule.terms[0].result_axes.empty())
        continue;
      const int64_t innermost = rule.terms[0].result_axes.back();
      if (to[innermost] != 1 || from[axis] == 1) return innermost;
    }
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
  // The largest argument behind a value decides, since a small one stays in cache. This has its size.
  DenseMap<Value, int64_t> weights;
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
