#include "codegen/cpu/matmul/left_operand.h"

#include "codegen/cpu/microkernels/matrix_copy.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"

namespace fhc::cpu {
namespace {

/// Each row that is read in place needs a register for its address.
constexpr int64_t max_rows_in_place = 8;
/// Such rows are not cut into chunks, so a tile's columns of the right operand must fit the cache whole.
constexpr int64_t max_depth_in_place = 2048;
constexpr int64_t min_run_in_place = 16;

/// Gives the argument of which `value` is a view, if the view keeps a long last axis as it lies, or else
/// null.
Value argument_under_runs(Value value) {
  const Dim run = shape_of(value).back();
  int64_t axis = type_of(value).rank() - 1;
  for (; Operation* op = value.getDefiningOp(); value = op->getOperand(0)) {
    auto view = dyn_cast<View>(op);
    if (!view) return {};
    const IndexMap map = view.getIndexMap();
    const auto* rule = llvm::find_if(map, [&](const IndexRule& one) {
      return one.operand_axes.size() == 1 && one.terms.size() == 1 && one.terms[0].step == 1 &&
             one.terms[0].result_axes == Axes{axis};
    });
    if (rule == map.end() || shape_of(op->getOperand(0))[rule->operand_axes[0]] != run) return {};
    axis = rule->operand_axes[0];
  }
  return axis == type_of(value).rank() - 1 && run.value() >= min_run_in_place ? value : Value();
}

/// Whether the value is made with a statistic of its rows, as a norm is, and those rows are strided in
/// memory. Packed as it lies, with k outermost, it would compute that statistic again for each k.
bool reduces_strided_rows(const Kernel& kernel, Value left) {
  return llvm::any_of(reductions_under(left), [&](ReduceOp reduce) {
    return element_count(shape_of(reduce)).max() < element_count(shape_of(left)).max() &&
           !llvm::is_contained(reduce.getAxes(), kernel.adjacent_axis(reduce.getInput()).value_or(-1));
  });
}

} // namespace

LeftOperand::LeftOperand(Kernel& kernel, const Contractions& matmul,
                         const std::optional<ExpertBlocks>& sorted)
    : kernel_(kernel), matmul_(matmul), sorted_(sorted) {
  const Axes rows =
      long_axes(shape_of(matmul.left), std::ssize(matmul.batch_shape), type_of(matmul.left).rank() - 1);
  is_transposed_ = !matmul.is_quantized && !rows.empty() &&
                   kernel.adjacent_axis(matmul.left) == rows.back() &&
                   !reduces_strided_rows(kernel, matmul.left);
}

Index LeftOperand::start_of_run(const Block& block, const Index& row, const Index& run) const {
  Value source = with_unmerged_k(matmul_.left);
  Coordinates coordinates = of_row(block, row);
  const int64_t rank = type_of(source).rank();
  coordinates.append(
      kernel_.indices.unflatten(run, subshape(shape_of(source), std::ssize(coordinates), rank - 1)));
  coordinates.push_back(0);
  for (; Operation* view = source.getDefiningOp(); source = view->getOperand(0))
    coordinates = kernel_.elements.through_view(cast<View>(view), coordinates);
  return kernel_.indices.flatten(coordinates, shape_of(source));
}

LeftRows LeftOperand::room_for(int64_t rows, const FloatTile& tile) const {
  const DType dtype = matmul_.dtype;
  if (const Value windows = with_unmerged_k(matmul_.left); windows && !sorted_ && matmul_.row_count() != 1 &&
                                                           tile.rows.full_rows <= max_rows_in_place &&
                                                           matmul_.k_extent().value() <= max_depth_in_place)
    if (const Value image = argument_under_runs(windows))
      return {{kernel_.argument(image)}, nullptr, shape_of(windows).back().value()};
  const int64_t line = cache_line_bytes / byte_width(dtype);
  const int64_t depth = is_chunked() ? LeftRows::chunk_depth : matmul_.k_extent().max();
  if (is_transposed_)
    return {{kernel_.scratch(dtype, depth * stride_for(rows, dtype)), 1, stride_for(rows, dtype)}};
  // One more line leaves room for the last vector of a run.
  return {{kernel_.scratch(dtype, (rows * stride_for(depth, dtype)) + line), stride_for(depth, dtype), 1}};
}

Coordinates LeftOperand::of_row(const Block& block, const Index& row) const {
  if (sorted_)
    return kernel_.indices.unflatten(sorted_->row_at(row), joined(matmul_.batch_shape, matmul_.row_shape));
  Coordinates coordinates = block.batch;
  coordinates.append(kernel_.indices.unflatten(row, matmul_.row_shape));
  return coordinates;
}

Val LeftOperand::read(const Block& block, const Index& row, const Index& k, const Lanes& lanes) const {
  Coordinates coordinates = of_row(block, row);
  coordinates.push_back(k);
  return kernel_.elements.at(matmul_.left, coordinates, lanes);
}

void LeftOperand::pack(const Block& block, const Index& first_row, const Index& first_k, const Index& depth,
                       const ScratchMatrix& into) const {
  if (const Value windows = with_unmerged_k(matmul_.left); windows && !is_transposed_)
    return pack_in_runs(windows, block, first_row, into);
  const auto element = [&](const Index& outer, const Index& inner, const Lanes& lanes) {
    return read(block, first_row + (is_transposed_ ? inner : outer),
                first_k + (is_transposed_ ? outer : inner), lanes);
  };
  const auto write = [&](const Index& outer, const Index& inner, Val value, const Lanes& lanes) {
    into.buffer.store((outer * (is_transposed_ ? into.column_stride : into.row_stride)) + inner, value,
                      {lanes.count});
  };
  if (is_transposed_) return copy_along_rows(kernel_, {depth, block.rows, matmul_.dtype, element, write});
  kernel_.indices.for_each(block.rows, [&](const Index& row) {
    kernel_.for_each_vector_of(matmul_.left, depth, [&](const Index& k, const Lanes& lanes) {
      write(row, k, element(row, k, lanes), lanes);
    });
  });
}

/// Vectors run along the last few of the axes that K merges, so that their lanes need not find their places
/// one by one.
void LeftOperand::pack_in_runs(Value unmerged, const Block& block, const Index& first_row,
                               const ScratchMatrix& into) const {
  IndexBuilder& indices = kernel_.indices;
  const Shape& shape = shape_of(unmerged);
  const int64_t k = type_of(matmul_.left).rank() - 1;
  const int64_t lanes = kernel_.target.lanes(matmul_.dtype);
  const auto from = [&](int64_t axis) { return subshape(shape, axis, std::ssize(shape)); };
  int64_t split = std::ssize(shape) - 1;
  while (split > k && element_count(from(split)).value() < lanes) --split;
  const int64_t length = element_count(from(split)).value();

  indices.for_each(block.rows, [&](const Index& row) {
    indices.for_each(matmul_.k_extent().value() / length, [&](const Index& run) {
      indices.for_each_vector(length, lanes, [&](const Index& i, const Lanes& active) {
        Coordinates coordinates = of_row(block, first_row + row);
        coordinates.append(indices.unflatten(run, subshape(shape, k, split)));
        coordinates.append(indices.unflatten(i, from(split)));
        // What lies past the run is overwritten by the next.
        into.buffer.store((row * into.row_stride) + (run * length) + i,
                          kernel_.elements.at(unmerged, coordinates, active), {lanes});
      });
    });
  });
}

} // namespace fhc::cpu
