// How a block of threads multiplies some rows of a matmul with some of its columns. matmul.cpp shares out the
// blocks and computes their consumers; each kind of product loads and multiplies tiles in its own way.
#pragma once

#include "codegen/common/contractions.h"
#include "codegen/cuda/kernel.h"

#include <numeric>

namespace fhc::cuda {

struct RowBlock {
  Coordinates batch;
  Index first; ///< within the batch
  Index count;
};

struct ColumnBlock {
  Index first;
  Index count;
  int64_t capacity; ///< the strand's `block_columns`
};

class Product {
public:
  /// Reads the finished block from shared memory, by a row and a column within it.
  using Tile = std::function<Val(const Index& row, const Index& column, const Lanes&)>;

  /// What matmul.cpp has to know before there is a kernel.
  struct Plan {
    int64_t threads;
    int64_t rows;        ///< in a block, at most
    int64_t columns;     ///< in a block, unless whole groups need fewer or more
    int64_t column_step; ///< divides a block's columns
    std::function<std::unique_ptr<Product>(Kernel&)> make = nullptr;

    int64_t block_columns(const Strand& strand) const {
      const int64_t least = std::lcm(strand.group_width, column_step);
      return std::max(columns / least * least, least);
    }
  };

  virtual ~Product() = default;

  /// Does what all contractions and columns share. If there is only one block of rows, that is once for all
  /// tasks.
  virtual void prepare(const RowBlock& rows) = 0;
  /// A barrier comes before the tile is read, and another after that.
  virtual Tile multiply(ContractOp op, const RowBlock& rows, const ColumnBlock& columns) = 0;
};

/// Many rows at a time; nothing if even the smallest tile needs too much shared memory.
std::optional<Product::Plan> tiled_product(const Contractions& matmul, const Target& target);

/// Elements of the left operand. `row` counts within the block.
Val read_left(Kernel& kernel, const Contractions& matmul, const RowBlock& rows, const Index& row,
              const Index& k, const Lanes& lanes);

} // namespace fhc::cuda
