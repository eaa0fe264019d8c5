// Float GEMM and GEMV: a block of packed rows times the right operand, one panel of columns at a time.
//
// With AVX2, a block of 72 rows by 32 columns is 12 x 2 microkernel tiles of 6 x 16. A frozen weight lies in
// panels already (it is prepacked); any other right operand is packed into scratch, a chunk of k at a time.
// A single row against prepacked panels is a GEMV, which only has to keep the weights streaming.
#pragma once

#include "codegen/common/contractions.h"
#include "codegen/cpu/kernel.h"
#include "codegen/cpu/matmul/bf16_pairs.h"
#include "codegen/cpu/matmul/row_tiles.h"
#include "codegen/cpu/microkernels/microkernel.h"

namespace fhc::cpu {

/// A block of the left operand's rows, in one of three forms. Usually all of k is packed in scratch. With
/// `pack_chunk`, the scratch holds one chunk of k at a time. With `start_of_run`, nothing is packed: `buffer`
/// is the kernel's argument, in which each `run_length` steps of k are adjacent.
struct LeftRows : ScratchMatrix {
  static constexpr int64_t chunk_depth = 256;
  std::function<void(const Index& first_k, const Index& depth)> pack_chunk = nullptr;
  int64_t run_length = 0;
  std::function<Index(const Index& row, const Index& run)> start_of_run = nullptr;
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

/// Gives how many tiles of columns a GEMV takes at a time.
int64_t tiles_in_gemv(Operation* op);

/// The shape of a float microkernel.
struct FloatTile {
  /// With 32 registers there is a choice. Fewer rows by more vectors need fewer loads for the same
  /// multiply-adds, so the widest tile is taken that the columns fill.
  static FloatTile choose(const Target& target, const Contractions& matmul);

  int64_t vectors;
  RowTiles rows;
};

class FloatGemm {
public:
  /// `row_count` is the contraction's, within one batch. A block has at most `block_rows` by `block_columns`.
  FloatGemm(Kernel& kernel, ContractOp op, Dim row_count, const FloatTile& tile, const LeftRows& left,
            int64_t block_rows, int64_t block_columns);

  /// Takes a part of the block, whose sums lie at the start of `product`. Its row and its column count from
  /// the block's first.
  using TileConsumer = function_ref<void(const Index& first_row, const Block& tile)>;
  /// Whether a tile's sums are complete when its microkernel ends.
  bool finishes_tiles() const {
    return depth_.max() <= chunk_depth_ && row_count_.max() > row_tiles_.full_rows;
  }
  int64_t tile_columns() const { return tile_columns_; }

  /// Fills the block of `product`, whose columns are padded to whole panels. If it `finishes_tiles`, it can
  /// instead hand each to a consumer.
  void emit(Block block, const ScratchMatrix& product, TileConsumer consume = nullptr);

private:
  /// A range of k within a tile's columns.
  struct Chunk {
    Index column;
    Index first_k;
    Index depth;
  };

  void emit_gemv(const Block& block, const ScratchMatrix& product);
  void stream_columns(const Block& block, const Index& within, int64_t width, const ScratchMatrix& product);
  void multiply_chunk(const Block& block, const Chunk& chunk, const ScratchMatrix& product,
                      TileConsumer consume);
  /// Adds a chunk to a tile of the product. `multiply` gets the sums to start from, and returns them with the
  /// chunk's products added.
  void accumulate(const Microkernel& tile, const Chunk& chunk, const ScratchMatrix& product,
                  const Index& place, function_ref<Vals(const Vals&)> multiply);
  /// Adds a chunk's products to the sums of the tile that begins at `first_row`.
  Vals multiply_rows(const Microkernel& tile, const Index& first_row, const Chunk& chunk, const Vals& sums,
                     const Microkernel::Factors& right);
  Index columns_in_tile(const Block& block, const Chunk& chunk) const;
  void pack_right(const Block& block, const Chunk& chunk);
  int64_t panel_width() const { return shape_of(prepacked_).back().value(); }
  Index prepacked_offset(const Index& column, const Index& k);
  Val load_prepacked(const Index& offset);
  /// Gives the vector at step `k` of the chunk, `within` columns from its first.
  Val load_right(const Block& block, const Chunk& chunk, const Index& k, int64_t within);

  Kernel& kernel_;
  IndexBuilder& indices_;
  ContractOp op_;
  const LeftRows& left_;
  DType dtype_;
  int64_t lanes_;
  RowTiles row_tiles_;
  int64_t tile_columns_;
  Dim row_count_;
  Dim depth_;
  int64_t chunk_depth_;
  Value prepacked_; ///< the kernel's argument, if the right operand is a packed weight
  Buffer right_;    ///< the weight's memory, or else scratch for a chunk of the right operand
  std::optional<Bf16Pairs> pairs_;
  std::optional<Buffer> remainders_; ///< for each element of the product, if its sum is compensated
};

} // namespace fhc::cpu
