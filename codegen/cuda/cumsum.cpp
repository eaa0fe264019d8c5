// Prefix sums. One thread scans each line; if there are few lines, a warp scans each by shuffles.
#include "codegen/common/lines.h"
#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"
#include "codegen/cuda/loop.h"

namespace fhc::cuda {
namespace {

/// The lanes take adjacent positions. In five butterfly steps, each lane adds the totals of ever larger
/// groups of lanes before it.
void cumsum_by_warp(Kernel& kernel, CumsumOp op, const Line& line) {
  IndexBuilder& indices = kernel.indices;
  const fh::Type& type = type_of(op);
  const Index length = indices.of(type.shape[op.getAxis()]);
  const Val zero = identity_of(kernel.code, Function::add, type.dtype);
  // In a blocked sum each iteration is one block, and the loop carries a compensation term after the total.
  indices.fold(
      length, warp_size, Vals(is_blocked(op) ? 2 : 1, zero), [&](const Index& first, const Vals& before) {
        const Coordinates at = line.through(min(first + kernel.lane, length - 1));
        Val own = kernel.elements.at(op.getInput(), at);
        Val group = own;
        for (int64_t bit = 1; bit < warp_size; bit *= 2) {
          const Val other = kernel.from_other_lane(group, bit);
          own = select(ne(indices.value(kernel.lane) & bit, 0), other + own, own);
          group = group + other;
        }
        if (is_blocked(op)) own = own + before[1];
        kernel.code.when(indices.value(first + kernel.lane) < indices.value(length),
                         [&] { kernel.result(op).store(indices.flatten(at, type.shape), before[0] + own); });
        if (!is_blocked(op)) return Vals{before[0] + group};
        const Compensated added = add_compensated(before[0], group + before[1], type.dtype);
        return Vals{added.total, added.remainder};
      });
}

} // namespace

void emit_cumsum(Kernel& kernel, CumsumOp op, const Tile& tile) {
  IndexBuilder& indices = kernel.indices;
  const fh::Type& type = type_of(op);
  const int64_t axis = op.getAxis();
  Tile starts = tile;
  starts.shape[axis] = 1;
  const Dim lines = element_count(starts.shape);
  const auto line_at = [&](const Index& number) {
    const Coordinates start = starts.at(indices, number);
    return Line{
        Coordinates(ArrayRef(start).take_front(axis)), Coordinates(ArrayRef(start).drop_front(axis + 1)), {}};
  };
  if (2 * lines.max() >= tile.ample_threads() || type.shape[axis].max() < warp_size / 4)
    return kernel.for_each_by_thread(indices.of(lines), lines.max(),
                                     [&](const Index& line) { cumsum_line(kernel, op, line_at(line)); });
  kernel.for_each_by_warp(indices.of(lines), lines.max(),
                          [&](const Index& line) { cumsum_by_warp(kernel, op, line_at(line)); });
}

void emit_cumsum(Launches& launches, CumsumOp op) {
  launches.add(loop_threads, [&](Kernel& kernel) { emit_cumsum(kernel, op, Tile::whole(op)); });
}

} // namespace fhc::cuda
