// The products of a matmul: a block of staged rows times the columns of the right operand, a tile's at a
// time.
#pragma once

#include "codegen/cpu/kernel.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/cpu/row_tiles.h"

namespace fhc::cpu {

/// A matrix in a worker's scratch.
struct Staged {
  Buffer buffer;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// The left operand's rows: all of k, or else a chunk of k at a time that `stage_chunk` brings in.
struct LeftRows : Staged {
  static constexpr int64_t chunk_depth = 256;
  std::function<void(const Index& first_k, const Index& depth)> stage_chunk = nullptr;
};

/// The part of a matmul that one task computes.
struct Block {
  Coordinates batch;
  Index rows; ///< how many
  Index first_column;
  Index columns;
};

/// For the first column of a vector. A tile of two panels may reach past the last, and then reads it again.
Index kept_in_panels(const Index& column, int64_t panels, int64_t panel_width, int64_t tile_columns);

class PanelProduct {
public:
  /// `row_count` is the contraction's, within one batch. A block's product has room for `product_size`
  /// elements.
  PanelProduct(Kernel& kernel, ContractOp op, Dim row_count, const LeftRows& left, int64_t product_size);

  /// A short tile has eight sums, since with fewer each multiply-add would wait for the last.
  static RowTiles row_tiles(const Target& target) {
    return {target.accumulators() / target.tile_vectors, 8 / target.tile_vectors};
  }

  /// Fills the block of `product`, whose columns are padded to whole panels.
  void emit(Block block, const Staged& product);

private:
  /// A range of k within a tile's columns.
  struct Chunk {
    Index column;
    Index first_k;
    Index depth;
  };

  void multiply_row(const Block& block, const Staged& product);
  void multiply_chunk(const Block& block, const Chunk& chunk, const Staged& product);
  /// Adds the sums that `multiply` gives for a chunk, from those that it is given, to a tile of the product.
  void accumulate(const RegisterTile& tile, const Chunk& chunk, const Staged& product, const Index& place,
                  function_ref<Vals(const Vals&)> multiply);
  void stage_right(const Block& block, const Chunk& chunk);
  int64_t panel_width() const { return shape_of(packed_).back().value(); }
  Index packed_offset(const Index& column, const Index& k);
  Val load_packed(const Index& offset);

  Kernel& kernel_;
  IndexBuilder& indices_;
  ContractOp op_;
  const LeftRows& left_;
  DType dtype_;
  int64_t lanes_;
  int64_t tile_columns_;
  Dim row_count_;
  Dim depth_;
  int64_t chunk_depth_;
  Value packed_;                     ///< the kernel's argument, if the right operand is a packed weight
  Buffer right_;                     ///< that, or else where a chunk of the right operand is staged
  std::optional<Buffer> remainders_; ///< for each element of the product, if its sum is compensated
};

} // namespace fhc::cpu
