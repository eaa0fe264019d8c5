// A kernel without a hero: rows of its results, which have one shape, each a vector at a time.
#include "codegen/cpu/kernel.h"
#include "compiler/analysis/memory_order.h"

namespace fhc::cpu {
namespace {

/// About how many elements a task reads: enough to pay for claiming it, few enough to share out.
constexpr int64_t task_elements = 4096;

/// Whether all is element-wise on whole tensors and single numbers, so that the rows can be run together.
bool has_no_axes(KernelOp kernel, const Shape& shape) {
  return llvm::all_of(kernel.getBody()->without_terminator(), [&](Operation& op) {
    if (isa<BroadcastOp>(op)) return element_count(shape_of(op.getOperand(0))) == 1;
    return isa<MapOp, ConvertOp, ConstantOp, SizeOp>(op) || (isa<ReshapeOp>(op) && element_count(shape) != 1);
  });
}

/// Whether every index follows from the loop's own by views, and none from a branch or from data.
bool has_only_views(KernelOp kernel) {
  return llvm::none_of(*kernel.getBody(),
                       llvm::IsaPred<ConcatOp, GatherOp, ReduceOp, UpdateOp, DequantizeOp>);
}

} // namespace

void emit_loop(Kernel& kernel) {
  IndexBuilder& indices = kernel.indices;
  const Value root = loop_root(kernel.op);
  const Shape& shape = shape_of(root);
  const int64_t rank = std::ssize(shape);
  if (type_of(root).max_bytes() == 0) return;

  // Where the last axis has been reduced away, the lanes are left to the reduction.
  const Reductions reductions = find_reductions(kernel.op);
  const int64_t last = std::max<int64_t>(rank - 1, 0);
  int64_t split = reductions.along_rows ? last : last_long_axis(shape).value_or(last);
  // Short axes, such as a filter's taps, share a vector. The place of each lane is then a constant.
  const auto fits_vector = [&](int64_t first) {
    const Dim count = element_count(subshape(shape, first, rank));
    return count.is_static() && count.value() <= kernel.target.lanes(type_of(root).dtype);
  };
  while (split > 0 && has_only_views(kernel.op) && fits_vector(split - 1)) --split;
  if (has_no_axes(kernel.op, shape)) split = 0;
  const Shape row_shape = subshape(shape, 0, split);
  const Shape column_shape = subshape(shape, split, rank);
  const int64_t widest = element_count(column_shape).max();
  const int64_t lanes = widest == 1 ? 1 : kernel.target.lanes(type_of(root).dtype);

  const int64_t cost = std::max<int64_t>(1, reductions.largest_input / element_count(shape).max());
  const int64_t task_columns =
      reductions.along_rows
          ? widest
          : std::min(widest, round_up(std::max<int64_t>(1, task_elements / cost), 4 * lanes));
  const int64_t task_rows = std::max<int64_t>(1, task_elements / (task_columns * cost));
  const Index rows = indices.of(element_count(row_shape));
  const Index columns = indices.of(element_count(column_shape));
  const bool whole_rows = task_columns == widest;
  const Index column_tasks = whole_rows ? 1 : ceil_div(columns, task_columns);
  const Index row_tasks =
      columns.as_constant() ? ceil_div(rows, task_rows) : ceil_div(rows, task_rows) * min(columns, 1);

  kernel.for_each_task(row_tasks * column_tasks, [&](const Index& task) {
    const Index first_row = task / column_tasks * task_rows;
    const Index first_column = task % column_tasks * task_columns;
    Index width = whole_rows ? columns : task_columns;
    if (!whole_rows && !columns.is_multiple_of(task_columns))
      width = min(columns - first_column, task_columns);
    indices.for_each(task_rows == 1 ? 1 : min(rows - first_row, task_rows), [&](const Index& row) {
      const auto produce = [&](const Index& column, const Lanes& active) {
        Coordinates coordinates = indices.unflatten(first_row + row, row_shape);
        coordinates.append(indices.unflatten(first_column + column, column_shape));
        kernel.produce_all(coordinates, active);
      };
      if (lanes == 1 || reductions.along_rows) return indices.for_each_vector(width, lanes, produce);
      kernel.for_each_vector_of(root, width, produce);
    });
  });
}

} // namespace fhc::cpu
