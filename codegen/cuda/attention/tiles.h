// The interface to the two products of tiled attention, which fma.cpp and mma.cpp implement.
//
// A block keeps a tile of rows in shared memory, and streams tiles of columns past it. In the forward pass
// the rows are queries and the columns are keys: `dots` gives Q K^T, and `add_weighted` adds P V. For the
// gradients of the keys and values the roles are swapped.
//
// A thread holds a few rows by a few columns of the scores in registers. The threads that share a row are
// adjacent in a warp. On tensor cores several warps may share the same rows, and combine their results at the
// end.
#pragma once

#include "codegen/cuda/attention/fragments.h"

namespace fhc::cuda {

/// This many tasks give one to nearly every multiprocessor of a large GPU.
inline constexpr int64_t tasks_to_fill_gpu = 128;

/// Describes a tensor whose tiles are streamed past the rows, such as the keys or the values.
struct ColumnOperand {
  DType kept_as;
  int64_t width;
  bool is_dotted;             ///< If set, its dot products with the rows are taken, as for keys.
  bool is_summed;             ///< If set, its weighted sums are taken, as for values.
  bool comes_as_kept = false; ///< If not set, it is computed in f32 rather than loaded.
};

struct TileNeeds {
  DType dtype;
  int64_t most_groups;
  int64_t most_rows;
  int64_t most_columns;
  SmallVector<ColumnOperand, 2> streams;
  bool may_round; ///< The op's compute type allows shorter floats.
};

struct TileShape {
  /// Chooses the largest tile that the problem fills and that fits shared memory and the registers. As for a
  /// matmul, tensor cores take 16-bit operands, and f32 only if the compute type lets them round it.
  static TileShape choose(const TileNeeds& needs);

  int64_t threads() const { return threads_down * threads_across * warps_across; }

  int64_t rows;
  int64_t columns;
  int64_t threads_down;
  int64_t threads_across; ///< These threads lie within one warp.
  int64_t warps_across = 1;
  bool is_for_tensor_cores = false;
  bool may_round = false; ///< If set, tensor cores take each operand as one rounded term.
  /// If set, CUDA cores sum each tile by itself before they add it, as codegen/common/sums.h explains.
  bool sums_in_blocks = false;
};

/// A range of consecutive queries or keys. A tile holds at least one, and repeats the last to fill itself.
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
  /// For each warp, this has a mask of the lanes that loaded an infinite or NaN element. Only a tile that is
  /// summed has it.
  std::optional<Buffer> poison = {};
  /// If the thread's rows were scaled into f16's range, this has the divisor of each.
  Vals units = {};
};

class Tiles {
public:
  /// Gives the elements of one query or key from channel `along` on. For a 16-bit tile of columns it gives
  /// their raw bits.
  using Source = std::function<Val(const Index& number, const Index& along, const Lanes&)>;
  struct Stream {
    SharedTile tile;
    Source source;
  };

  static std::unique_ptr<Tiles> make(Kernel& kernel, DType dtype, const TileShape& shape);
  virtual ~Tiles() = default;

  int64_t own_rows() const { return shape.rows / shape.threads_down; }
  int64_t own_columns() const { return shape.columns / shape.threads_across / shape.warps_across; }
  /// These give the place in the tile of one of this thread's rows or columns.
  virtual Index row(int64_t own) const = 0;
  virtual Index column(int64_t own) const = 0;

  virtual SharedTile for_columns(const ColumnOperand& operand) const = 0;
  /// Loads rows into shared memory, in the form that `dots` needs to multiply them with `columns`.
  virtual SharedTile hold(const Range& rows, const SharedTile& columns, const Source& source) const = 0;
  /// Runs `body` on each tile of `columns`, between barriers, with the streams' tiles in shared memory.
  using Step = function_ref<Vals(const Range&, const Vals&)>;
  virtual Vals fold_columns(const Range& columns, ArrayRef<Stream> streams, const Vals& carried,
                            Step body) const = 0;

  /// Computes the dot product of each row with each column.
  virtual Fragment dots(const SharedTile& rows, const SharedTile& columns) const = 0;
  /// Sums are a flat list, so that a loop can carry them, with equally many vectors for each of the thread's
  /// rows. The threads of a row take its vectors round-robin.
  virtual Vals zero_sums(const SharedTile& columns) const = 0;
  /// Adds the weighted sum of the first `count` columns. A column of weight 0 adds nothing, even if it is not
  /// finite. The weights of 16-bit columns must be at most 1.
  virtual Vals add_weighted(const Vals& sums, const Fragment& weights, const SharedTile& columns,
                            const Index& count) const = 0;
  Vals scale_rows(Vals sums, ArrayRef<Val> factors) const;
  Val exp(Val x) const;

  /// Combines what a warp's threads hold of one row, and gives it to all of them.
  Val across_row(Val x, function_ref<Val(Val, Val)> combine) const;
  /// Combines the values of the warps that share rows, and gives the result to all of them.
  Vals across_warps(Vals values, function_ref<Val(Val, Val)> combine) const;
  /// Sums `source` over the elements of one of this thread's rows.
  Val sum_along(const Index& number, int64_t width, const Source& source) const;

  /// `write_sums` has exactly one thread handle each element, and `once_per_row` each row.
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
  Index across_;      ///< This numbers the thread among those of its warp that share its rows.
  Index warp_across_; ///< This numbers the warp among those that share its rows.
};

// These are the implementations for CUDA cores and for tensor cores.
TileShape fma_tile_shape(const TileNeeds& needs);
std::unique_ptr<Tiles> fma_tiles(Kernel& kernel, DType dtype, const TileShape& shape);
/// Gives nothing if the heads are too wide.
std::optional<TileShape> mma_tile_shape(const TileNeeds& needs);
std::unique_ptr<Tiles> mma_tiles(Kernel& kernel, const TileShape& shape);

} // namespace fhc::cuda
