// The index map of each view.
#include "compiler/ir/properties.h"

namespace fhc {
namespace {

IndexRule follows(int64_t operand_axis, int64_t result_axis) {
  return {Axes{operand_axis}, {IndexRule::Term{Axes{result_axis}}}};
}

/// Each axis of `operand` follows the axis of the result that lies `shift` places later.
IndexMap aligned_axes(Value operand, int64_t shift = 0) {
  IndexMap map;
  for (int64_t axis = 0; axis < type_of(operand).rank(); ++axis) map.push_back(follows(axis, axis + shift));
  return map;
}

} // namespace

IndexMap BarrierOp::getIndexMap() { return aligned_axes(getInput()); }

IndexMap BroadcastOp::getIndexMap() {
  return aligned_axes(getInput(), type_of(getResult()).rank() - type_of(getInput()).rank());
}

IndexMap ReshapeOp::getIndexMap() {
  IndexMap map;
  for (const AxisGroup& group : axis_groups(shape_of(getInput()), shape_of(getResult())))
    map.push_back({group.from, {IndexRule::Term{group.to}}});
  return map;
}

IndexMap TransposeOp::getIndexMap() {
  IndexMap map;
  for (const auto [place, axis] : llvm::enumerate(getPermutation()))
    map.push_back(follows(axis, static_cast<int64_t>(place)));
  return map;
}

IndexMap SliceOp::getIndexMap() {
  IndexMap map = aligned_axes(getInput());
  map[getAxis()].start = getStart();
  map[getAxis()].terms[0].step = getStep();
  return map;
}

IndexMap WindowOp::getIndexMap() {
  IndexMap map = aligned_axes(getInput());
  map[getAxis()].terms[0].step = getStride();
  map[getAxis()].terms.push_back({Axes{type_of(getResult()).rank() - 1}, getDilation()});
  return map;
}

// The operand is [panels, K, panel width], and the result [N, K].
// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the interface declares it
IndexMap UnpackOp::getIndexMap() { return {{Axes{0, 2}, {IndexRule::Term{Axes{0}}}}, follows(1, 1)}; }

} // namespace fhc
