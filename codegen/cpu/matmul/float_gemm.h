// Float GEMM and GEMV: a block of packed rows times the right operand, one panel of columns at a time.
//
// With AVX2, a block of 72 rows by 32 columns is 12 x 2 microkernel tiles of 6 x 16. A frozen weight lies in
// panels already (it is prepacked); any other right operand is packed into scratch, a chunk of k at a time.
// A single row against prepacked panels is a GEMV, which only has to keep the weights streaming.
#pragma once

#include "codegen/cpu/kernel.h"
#include "codegen/cpu/matmul/row_tiles.h"
#include "codegen/cpu/microkernels/microkernel.h"

namespace fhc::cpu {

/// A matrix in a worker's scratch.
struct ScratchMatrix {
  Buffer buffer;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// The left operand's rows hold all of k, or else a chunk of k at a time that `pack_chunk` brings in.
struct LeftRows : ScratchMatrix {
  static constexpr int64_t chunk_depth = 256;
  std::function<void(const Index& first_k, const Index& depth)> pack_chunk = nullptr;
};

/// The part of a matmul that one task computes.
struct Block {
  Coordinates batch; ///< If rows are sorted by expert, this is the batch of the first.
  Index rows;        ///< how many
  Index first_column;
  Index columns;
};

/// Clamps the first column of a vector. A tile of two panels may reach past the last panel, and then reads
/// that one again.
Index kept_in_panels(const Index& column, int64_t panels, int64_t panel_width, int64_t tile_columns);

class FloatGemm {
public:
  /// `row_count` is the contraction's, within one batch. A block's product has room for `product_size`
  /// elements.
  FloatGemm(Kernel& kernel, ContractOp op, Dim row_count, const LeftRows& left, int64_t product_size);

  /// A short tile has eight sums, since with fewer each multiply-add would wait for the last.
  static RowTiles row_tiles(const Target& target) {
    return {target.accumulators() / target.tile_vectors, 8 / target.tile_vectors};
  }

  /// Fills the block of `product`, whose columns are padded to whole panels.
  void emit(Block block, const ScratchMatrix& product);

private:
  /// A range of k within a tile's columns.
  struct Chunk {
    Index column;
    Index first_k;
    Index depth;
  };

  void emit_gemv(const Block& block, const ScratchMatrix& product);
  void stream_columns(const Block& block, const Index& within, int64_t width, const ScratchMatrix& product);
  void multiply_chunk(const Block& block, const Chunk& chunk, const ScratchMatrix& product);
  /// Adds the sums that `multiply` gives for a chunk, from those that it is given, to a tile of the product.
  void accumulate(const Microkernel& tile, const Chunk& chunk, const ScratchMatrix& product,
                  const Index& place, function_ref<Vals(const Vals&)> multiply);
  void pack_right(const Block& block, const Chunk& chunk);
  int64_t panel_width() const { return shape_of(prepacked_).back().value(); }
  Index prepacked_offset(const Index& column, const Index& k);
  Val load_prepacked(const Index& offset);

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
  Value prepacked_; ///< the kernel's argument, if the right operand is a packed weight
  Buffer right_;    ///< the weight's memory, or else scratch for a chunk of the right operand
  std::optional<Buffer> remainders_; ///< for each element of the product, if its sum is compensated
};

} // namespace fhc::cpu
