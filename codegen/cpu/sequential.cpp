// Scatter and cumulative sum.
#include "codegen/common/scatter.h"
#include "codegen/cpu/kernel.h"

namespace fhc::cpu {
namespace {

void for_each_line(Kernel& kernel, const fh::Type& type, int64_t axis, function_ref<void(const Line&)> body) {
  IndexBuilder& indices = kernel.indices;
  const Shape before = subshape(type.shape, 0, axis);
  const Shape after = subshape(type.shape, axis + 1, type.rank());
  const int64_t lanes = element_count(after) == 1 ? 1 : kernel.target.lanes(type.dtype);
  const int64_t task_columns = 4 * lanes;
  const Index columns = indices.of(element_count(after));
  const Index column_tasks = ceil_div(columns, task_columns);
  kernel.for_each_task(indices.of(element_count(before)) * column_tasks, [&](const Index& task) {
    const Index first = task % column_tasks * task_columns;
    indices.for_each_vector(min(columns - first, task_columns), lanes,
                            [&](const Index& column, const Lanes& active) {
                              body({indices.unflatten(task / column_tasks, before),
                                    indices.unflatten(first + column, after), active});
                            });
  });
}

} // namespace

void emit_scatter(Kernel& kernel, ScatterOp op) {
  const Buffer partial_sums = kernel.workspace(widened(type_of(op).dtype), partial_sum_count(op));
  for_each_line(kernel, type_of(op), op.getAxis(),
                [&](const Line& line) { scatter_line(kernel, op, line, partial_sums); });
}

void emit_cumsum(Kernel& kernel, CumsumOp op) {
  for_each_line(kernel, type_of(op), op.getAxis(), [&](const Line& line) { cumsum_line(kernel, op, line); });
}

} // namespace fhc::cpu
