// The loop nest of a kernel without a hero. Its results have one shape, which is split into rows and columns.
// A task takes a block of those, and goes along each row a vector at a time.
#include "codegen/cpu/kernel.h"
#include "codegen/cpu/microkernels/matrix_copy.h"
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

/// If the kernel only rearranges floats, so that another long axis than the last is adjacent in memory,
/// gives that axis.
std::optional<int64_t> transposed_axis(const Kernel& kernel, Value root) {
  KernelOp op = kernel.op;
  const Shape& shape = shape_of(root);
  const std::optional<int64_t> axis = kernel.adjacent_axis(root);
  const int64_t lanes = kernel.target.lanes(type_of(root).dtype);
  const bool is_copy = op.getYielded().size() == 1 && op.getBody()->getNumArguments() == 1 &&
                       llvm::all_of(op.getBody()->without_terminator(), llvm::IsaPred<View, ConvertOp>);
  const bool fills_squares =
      axis && *axis + 1 < std::ssize(shape) && shape[*axis].max() >= lanes && shape.back().max() >= lanes;
  return is_copy && fills_squares && type_of(root).dtype == DType::f32 ? axis : std::nullopt;
}

/// A vector along the last axis would be gathered, so squares are read along `axis` and transposed.
void emit_transposition(Kernel& kernel, Value root, int64_t axis) {
  IndexBuilder& indices = kernel.indices;
  const Shape& shape = shape_of(root);
  Shape others = shape;
  others[axis] = others.back() = 1;
  const int64_t lanes = kernel.target.lanes(type_of(root).dtype);
  const int64_t task_columns = 4 * lanes;
  const int64_t task_rows = round_up(4 * task_elements / std::min(task_columns, shape.back().max()), lanes);
  const Index rows = indices.of(shape[axis]);
  const Index columns = indices.of(shape.back());
  const Index row_tasks = ceil_div(rows, task_rows);
  const Index column_tasks = ceil_div(columns, task_columns);
  const Buffer result = kernel.result(kernel.op.getYielded().front());
  kernel.for_each_task(indices.of(element_count(others)) * row_tasks * column_tasks, [&](const Index& task) {
    const Index first_row = task / column_tasks % row_tasks * task_rows;
    const Index first_column = task % column_tasks * task_columns;
    const auto place = [&](const Index& row, const Index& column) {
      Coordinates coordinates = indices.unflatten(task / column_tasks / row_tasks, others);
      coordinates[axis] = first_row + row;
      coordinates.back() = first_column + column;
      return coordinates;
    };
    const auto read = [&](const Index& row, const Index& column, const Lanes& active) {
      return kernel.elements.at(root, place(row, column), active);
    };
    const auto write = [&](const Index& row, const Index& column, Val value, const Lanes& active) {
      result.store(indices.flatten(place(row, column), shape), value, active);
    };
    copy_transposing(kernel, {min(rows - first_row, task_rows), min(columns - first_column, task_columns),
                              type_of(root).dtype, read, write});
  });
}

} // namespace

void emit_loop(Kernel& kernel) {
  IndexBuilder& indices = kernel.indices;
  const Value root = loop_root(kernel.op);
  const Shape& shape = shape_of(root);
  const int64_t rank = std::ssize(shape);
  if (type_of(root).max_bytes() == 0) return;
  if (const std::optional<int64_t> axis = transposed_axis(kernel, root))
    return emit_transposition(kernel, root, *axis);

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
