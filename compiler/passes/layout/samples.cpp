#include "compiler/passes/layout/samples.h"

#include "compiler/ir/properties.h"

#include <llvm/ADT/TypeSwitch.h>

namespace fhc {
namespace {

int64_t elements_after(const Shape& shape, int64_t axis) {
  return element_count(subshape(shape, axis + 1, std::ssize(shape))).value();
}

} // namespace

Samples::Samples(mlir::Block& entry, fh::Symbol batch) : batch(std::move(batch)) {
  for (Operation& op : entry) {
    const Role role = classify(&op);
    roles_[&op] = role;
  }
}

bool Samples::mentions_batch(const Dim& dim) const { return dim.with(batch.name, 0) != dim; }

/// Whether the value's shape either lacks the batch size, or has a fixed number of elements for each sample.
bool Samples::is_regular(Value value) const {
  const Shape& shape = shape_of(value);
  if (llvm::none_of(shape, [&](const Dim& extent) { return mentions_batch(extent); })) return true;
  const Dim in_sample = element_count(shape).with(batch.name, 1);
  return in_sample.is_static() && in_sample != 0 && element_count(shape) == in_sample * Dim(batch);
}

std::optional<Samples::Layout> Samples::layout_of(Value value) const {
  for (const auto [axis, extent] : llvm::enumerate(shape_of(value))) {
    if (!mentions_batch(extent)) continue;
    const int64_t in_sample = extent.with(batch.name, 1).value();
    const int64_t stride = strides_.lookup_or(value, in_sample);
    return Layout{static_cast<int64_t>(axis), in_sample / stride, stride};
  }
  return std::nullopt;
}

bool Samples::lies_along(Value value, int64_t axis) const {
  const std::optional<Layout> layout = layout_of(value);
  return layout && layout->axis == axis;
}

Samples::Role Samples::classify(Operation* op) {
  SmallVector<Value> values = inputs_of(op);
  const size_t operand_count = values.size();
  llvm::append_range(values, op->getResults());
  if (!llvm::all_of(values, [&](Value value) { return is_regular(value); })) return Role::mixed;
  const bool has_samples = llvm::any_of(values, [&](Value value) { return layout_of(value).has_value(); });
  // An op that uses the batch size as a number or as a position means the whole batch, and not a block of it.
  const auto counts_samples = [&](DimAttr dim) {
    return mentions_batch(dim.getValue()) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  if (op->getAttrDictionary().walk(counts_samples).wasInterrupted()) return Role::mixed;
  if (!has_samples) return Role::none;
  if (auto reshape = dyn_cast<ReshapeOp>(op)) return of_reshape(reshape);
  if (auto scan = dyn_cast<ScanOp>(op)) return of_scan(scan);

  std::optional<int64_t> stride;
  for (const Value operand : ArrayRef(values).take_front(operand_count)) {
    const std::optional<Layout> layout = layout_of(operand);
    if (!layout) continue;
    if (stride.value_or(layout->stride) != layout->stride) return Role::mixed;
    stride = layout->stride;
  }
  const Role role = by_axes(op);
  if (role == Role::separate && stride)
    for (const Value result : op->getResults()) strides_[result] = *stride;
  return role;
}

Samples::Role Samples::by_axes(Operation* any) const {
  const auto unless_along = [&](int64_t axis) {
    const auto is_along = [&](Value value) { return lies_along(value, axis); };
    return llvm::any_of(any->getOperands(), is_along) || is_along(any->getResult(0)) ? Role::mixed
                                                                                     : Role::separate;
  };
  const auto summed_if = [](bool holds) { return holds ? Role::summed : Role::mixed; };
  return llvm::TypeSwitch<Operation*, Role>(any)
      .Case<MapOp, ConvertOp, BarrierOp, TransposeOp, BroadcastOp>([](auto) { return Role::separate; })
      .Case<SliceOp, WindowOp, ConcatOp, UpdateOp>([&](auto op) { return unless_along(op.getAxis()); })
      .Case(
          [&](GatherOp op) { return lies_along(op.getInput(), op.getAxis()) ? Role::mixed : Role::separate; })
      .Case([&](ReduceOp op) {
        if (layout_of(op)) return Role::separate;
        return summed_if(op.getFunction() == Function::add);
      })
      .Case([&](ContractOp op) { return layout_of(op) ? Role::separate : Role::summed; })
      .Case([&](ScatterOp op) {
        if (layout_of(op)) return lies_along(op, op.getAxis()) ? Role::mixed : Role::separate;
        auto start = llvm::dyn_cast_if_present<mlir::FloatAttr>(splat_of(op.getTarget()));
        return summed_if(op.getAccumulate() && start && start.getValue().isZero() &&
                         widened(type_of(op).dtype) == type_of(op).dtype);
      })
      .Case<AttentionOp, AttentionGradOp>([&](auto op) {
        const std::optional<Layout> layout = layout_of(op.getQueries());
        return layout && layout->axis < type_of(op.getQueries()).rank() - 3 ? Role::separate : Role::mixed;
      })
      .Case([&](Hero op) {
        const std::optional<int64_t> axis = op.getLineAxis();
        return axis ? unless_along(*axis) : Role::mixed;
      })
      .Default(Role::mixed);
}

/// A reshape keeps the distance in memory from one sample to the next. That must be a whole stride along one
/// axis of the result.
Samples::Role Samples::of_reshape(ReshapeOp op) {
  const Layout from = layout_of(op.getInput()).value_or(Layout());
  const Layout to = layout_of(op).value_or(Layout());
  const int64_t distance = from.stride * elements_after(shape_of(op.getInput()), from.axis);
  const int64_t later = elements_after(shape_of(op), to.axis);
  if (distance % later != 0 || to.outer * to.stride % (distance / later) != 0) return Role::mixed;
  strides_[op] = distance / later;
  return Role::separate;
}

Samples::Role Samples::of_scan(ScanOp op) {
  const size_t carried = op.getCarried();
  for (const auto [i, input, argument] : llvm::enumerate(op.getInputs(), op.getBody()->getArguments())) {
    if (i >= carried && lies_along(input, 0)) return Role::mixed;
    if (const std::optional<Layout> layout = layout_of(input)) strides_[argument] = layout->stride;
  }
  for (Operation& inner : op.getBody()->without_terminator())
    if (classify(&inner) > Role::separate) return Role::mixed;
  for (const auto [i, yielded, result] : llvm::enumerate(op.getYielded(), op.getResults())) {
    const std::optional<Layout> layout = layout_of(yielded);
    // A result that is the same for all samples would have no one block to come from.
    if (!layout || (i < carried && strides_.at(op.getBody()->getArgument(i)) != layout->stride))
      return Role::mixed;
    strides_[result] = layout->stride;
  }
  return Role::separate;
}

} // namespace fhc
