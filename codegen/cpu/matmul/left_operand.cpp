#include "codegen/cpu/matmul/left_operand.h"

#include "codegen/cpu/microkernels/matrix_copy.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"

namespace fhc::cpu {

LeftOperand::LeftOperand(Kernel& kernel, const Contractions& matmul,
                         const std::optional<ExpertBlocks>& sorted)
    : kernel_(kernel), matmul_(matmul), sorted_(sorted) {
  const Axes rows =
      long_axes(shape_of(matmul.left), std::ssize(matmul.batch_shape), type_of(matmul.left).rank() - 1);
  is_transposed_ = !matmul.is_quantized && !rows.empty() && kernel.adjacent_axis(matmul.left) == rows.back();
}

LeftRows LeftOperand::room_for(int64_t rows) const {
  const DType dtype = matmul_.dtype;
  // An odd number of cache lines apart, rows do not compete for the same sets.
  const int64_t line = cache_line_bytes / byte_width(dtype);
  const auto stride_for = [&](int64_t count) { return (llvm::divideCeilSigned(count, line) | 1) * line; };
  const int64_t depth = is_chunked() ? LeftRows::chunk_depth : matmul_.k_extent().max();
  if (is_transposed_) return {{kernel_.scratch(dtype, depth * stride_for(rows)), 1, stride_for(rows)}};
  // One more line leaves room for the last vector of a run.
  return {{kernel_.scratch(dtype, (rows * stride_for(depth)) + line), stride_for(depth), 1}};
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
  copy_along_rows(kernel_, {is_transposed_ ? depth : block.rows, is_transposed_ ? block.rows : depth,
                            matmul_.dtype, element, write});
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
