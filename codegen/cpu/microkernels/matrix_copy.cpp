#include "codegen/cpu/microkernels/matrix_copy.h"

#include "codegen/cpu/microkernels/lanes.h"
#include "codegen/cpu/microkernels/microkernel.h"

namespace fhc::cpu {

void copy_along_rows(Kernel& kernel, const MatrixCopy& copy) {
  kernel.indices.for_each(copy.rows, [&](const Index& row) {
    kernel.indices.for_each_vector(copy.columns, kernel.target.lanes(copy.dtype),
                                   [&](const Index& column, const Lanes& lanes) {
                                     copy.write(row, column, copy.read(row, column, lanes), lanes);
                                   });
  });
}

void copy_transposing(Kernel& kernel, const MatrixCopy& copy) {
  IndexBuilder& indices = kernel.indices;
  const int64_t lanes = kernel.target.lanes(copy.dtype);
  // The tile passes through memory, so that `read` and `write` are emitted once and not for each lane.
  const Buffer square = kernel.scratch(widened(copy.dtype), lanes * lanes);
  const Microkernel tile{lanes, 1, lanes};
  const auto within = [&](const Index& count, const Index& first) {
    return count.is_multiple_of(lanes) ? lanes : min(count - first, lanes);
  };
  indices.for_each(copy.columns, lanes, [&](const Index& first_column) {
    const Index width = within(copy.columns, first_column);
    indices.for_each_vector(copy.rows, lanes, [&](const Index& rows, const Lanes& down) {
      indices.for_each(width, [&](const Index& column) {
        square.store_vector(column * lanes, copy.read(rows, first_column + column, down).spread(lanes));
      });
      tile.store(transposed(tile.load(square, 0, lanes)), square, 0, lanes);
      const Lanes across = width == lanes ? Lanes{lanes} : indices.first_lanes(width, lanes);
      indices.for_each(down.mask ? copy.rows - rows.first_lane() : lanes, [&](const Index& row) {
        copy.write(rows.first_lane() + row, first_column.along_lanes(lanes),
                   square.load_vector(row * lanes, lanes), across);
      });
    });
  });
}

void copy_transposing_unrolled(Kernel& kernel, const MatrixCopy& copy, int64_t width) {
  IndexBuilder& indices = kernel.indices;
  const int64_t lanes = kernel.target.lanes(copy.dtype);
  indices.for_each_vector(copy.rows, lanes, [&](const Index& rows, const Lanes& down) {
    for (int64_t first = 0; first < width; first += lanes) {
      Vals square;
      for (int64_t column = 0; column < lanes; ++column)
        square.push_back(copy.read(rows, first + column, down).spread(lanes));
      for (const auto [row, values] : llvm::enumerate(transposed(square)))
        copy.write(rows.first_lane() + static_cast<int64_t>(row), indices.of(Dim(first)).along_lanes(lanes),
                   values, {lanes});
    }
  });
}

} // namespace fhc::cpu
