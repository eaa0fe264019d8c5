// The products of attention. A block keeps some rows in shared memory and streams tiles of others past them,
// which are the columns of the scores. Queries are the rows and keys the columns, or for the gradients of the
// keys the other way round.
//
// A thread has a few rows by a few columns in registers. Those that share a row are neighbours in a warp; on
// tensor cores several warps may also have the same rows, and meet at the end.
#pragma once

#include "codegen/cuda/attention/fragments.h"

namespace fhc::cuda {

/// One for nearly each multiprocessor of a large GPU.
inline constexpr int64_t tasks_to_fill_gpu = 128;

/// A tensor whose tiles stream past the rows.
struct ColumnOperand {
  DType kept_as;
  int64_t width;
  bool is_dotted;             ///< with rows of the same width
  bool is_summed;             ///< with a weight for each row and column
  bool comes_as_kept = false; ///< or else it is computed, in f32
};

struct TileNeeds {
  DType dtype;
  int64_t most_groups;
  int64_t most_rows;
  int64_t most_columns;
  SmallVector<ColumnOperand, 2> streams;
};

struct TileShape {
  /// The largest that the problem can fill, and that shared memory and the registers hold. As for a matmul,
  /// tensor cores take 16-bit streams, and f32 where the target may round it.
  static TileShape choose(const TileNeeds& needs, const Target& target);

  int64_t threads() const { return threads_down * threads_across * warps_across; }

  int64_t rows;
  int64_t columns;
  int64_t threads_down;
  int64_t threads_across; ///< within a warp
  int64_t warps_across = 1;
  bool is_for_tensor_cores = false;
};

/// Consecutive queries or keys. A tile holds at least one, and repeats the last to fill itself.
struct Range {
  Index first;
  Index count;

  Index at(const Index& offset) const { return first + min(offset, count - 1); }
  Index last() const { return first + count - 1; }
};

/// A matrix in shared memory.
struct SharedTile {
  Buffer buffer;
  int64_t rows = 0;
  int64_t width = 0;
  /// For each warp, the lanes that staged anything that is not finite. Only a tile that is summed has it.
  std::optional<Buffer> poison = {};
  /// What each of the thread's rows was divided by, if any was.
  Vals units = {};
};

class Tiles {
public:
  /// Gives the elements from `along` on of one query or key: as bits, for a 16-bit tile of columns.
  using Source = std::function<Val(const Index& number, const Index& along, const Lanes&)>;
  struct Stream {
    SharedTile tile;
    Source source;
  };

  static std::unique_ptr<Tiles> make(Kernel& kernel, DType dtype, const TileShape& shape);
  virtual ~Tiles() = default;

  int64_t own_rows() const { return shape.rows / shape.threads_down; }
  int64_t own_columns() const { return shape.columns / shape.threads_across / shape.warps_across; }
  /// Where this thread's rows and columns lie in the tile.
  virtual Index row(int64_t own) const = 0;
  virtual Index column(int64_t own) const = 0;

  virtual SharedTile for_columns(const ColumnOperand& operand) const = 0;
  /// Stages rows that will be dotted with such columns.
  virtual SharedTile hold(const Range& rows, const SharedTile& columns, const Source& source) const = 0;
  /// Runs `body` on each tile of `columns`, between barriers, with the streams staged.
  using Step = function_ref<Vals(const Range&, const Vals&)>;
  virtual Vals fold_columns(const Range& columns, ArrayRef<Stream> streams, const Vals& carried,
                            Step body) const = 0;

  /// The dot product of each row with each column.
  virtual Fragment dots(const SharedTile& rows, const SharedTile& columns) const = 0;
  /// Sums are flat, so that a loop can carry them: as many vectors for each of the thread's rows. The threads
  /// of a row take the vectors in turns.
  virtual Vals zero_sums(const SharedTile& columns) const = 0;
  /// Adds the first `count` of `columns`, weighted. One of weight 0 adds nothing, even if it is not finite.
  /// The weights of 16-bit columns are at most 1.
  virtual Vals add_weighted(const Vals& sums, const Fragment& weights, const SharedTile& columns,
                            const Index& count) const = 0;
  Vals scale_rows(Vals sums, ArrayRef<Val> factors) const;
  Val exp(Val x) const;

  /// Combines what a warp's threads hold of one row, and gives it to all of them.
  Val across_row(Val x, function_ref<Val(Val, Val)> combine) const;
  /// The same for the warps that have the same rows.
  Vals across_warps(Vals values, function_ref<Val(Val, Val)> combine) const;
  /// The sum of `source` over the elements of one of this thread's rows.
  Val sum_along(const Index& number, int64_t width, const Source& source) const;

  /// One thread runs these for each element, and for each row.
  using Sink = function_ref<void(int64_t own, const Index& number, const Index& along, Val, const Lanes&)>;
  void write_sums(ArrayRef<Val> sums, int64_t width, const Range& rows, Sink sink) const;
  void once_per_row(const Range& rows, function_ref<void(int64_t own, const Index& number)> body) const;

  const TileShape shape;

protected:
  Tiles(Kernel& kernel, DType dtype, const TileShape& shape);

  Val zero() const;
  Val is_below(const Index& a, const Index& b) const { return indices_.value(a) < indices_.value(b); }
  /// Narrow rows take shorter vectors, so that all their threads have some.
  int64_t lanes_for(int64_t width) const;
  void note_poison(const SharedTile& tile, Val has_any) const;
  Val is_poisoned(const SharedTile& tile) const;

  Kernel& kernel_;
  IndexBuilder& indices_;
  DType dtype_;
  Index across_;      ///< among a warp's threads with the same rows
  Index warp_across_; ///< among such warps
};

// The two kinds of cores.
TileShape fma_tile_shape(const TileNeeds& needs);
std::unique_ptr<Tiles> fma_tiles(Kernel& kernel, DType dtype, const TileShape& shape);
/// Nothing if the heads are too wide.
std::optional<TileShape> mma_tile_shape(const TileNeeds& needs, const Target& target);
std::unique_ptr<Tiles> mma_tiles(Kernel& kernel, const TileShape& shape);

} // namespace fhc::cuda
