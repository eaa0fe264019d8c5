// Many rows at a time. A block walks along k in chunks: loaders bring each chunk of the operands into shared
// memory, some turns before a method multiplies it into sums that stay in registers.
#pragma once

#include "codegen/cuda/gemm/blocking.h"
#include "codegen/cuda/gemm/halves.h"
#include "codegen/cuda/registers.h"

namespace fhc::cuda {

inline constexpr int64_t tile_threads = 256;
/// What one lane moves at most, and a row of a matrix for `ldmatrix`.
inline constexpr int64_t vector_bytes = 16;

/// An operand's part in a tile. Its lines are the tile's rows or its columns.
struct Side {
  int64_t capacity;
  Index count;     ///< the lines that exist: at least one
  bool is_k_major; ///< whether neighbours in memory differ in k, or else in their line
  std::function<Val(const Index& line, const Index& k, const Lanes&)> read;
};

/// One tile of one contraction.
struct TileJob {
  /// Shared memory, out of the method's `staging_bytes`.
  Buffer take(DType dtype, int64_t count);

  Kernel& kernel;
  ContractOp op;
  Cores cores;
  Coordinates batch;
  Index first_column;
  Index k_extent;
  Side left;
  Side right;
  /// Takes the finished sums, a vector of adjacent columns at a time.
  std::function<void(const Index& row, const Index& column, Val sums)> store;
  Buffer operand_memory;
  int64_t operand_bytes;
  int64_t taken_bytes = 0;
};

/// How tiles are multiplied.
struct TileMethod {
  int64_t operand_bytes;
  Effort effort;
  std::function<void(TileJob&)> emit;
};

/// On the ordinary cores, in f32 or f64.
TileMethod fma_method(DType dtype, TileSize shape);
/// On tensor cores, with a right operand whose values are all of the terms' type.
TileMethod half_method(HalfTerms terms, TileSize shape, Cores cores);
TileMethod tf32_method(TileSize shape, Cores cores);
TileMethod quantized_method(ContractOp op, TileSize shape);

/// Some consecutive chunks of an operand in shared memory, laid out so that no access has a bank conflict.
class PipelinedTile {
public:
  PipelinedTile(TileJob& job, DType dtype, int64_t lines, int64_t k_extent, bool is_k_major, int64_t stages);
  static int64_t bytes(DType dtype, int64_t lines, int64_t k_extent, int64_t stages);

  /// A vector from here on runs along the memory, and must stay within its piece.
  Index offset(const Index& chunk, const Index& line, const Index& k) const;
  /// In a tile that lies along k.
  Index line_start(const Index& chunk, const Index& line) const;
  int64_t vector_width() const { return vector_bytes / byte_width(buffer.dtype()); }

  Buffer buffer;
  int64_t lines;
  int64_t k_extent;
  bool is_k_major;

private:
  IndexBuilder* indices_;
  int64_t stages_;
};

/// Which of `stages` places in shared memory holds the chunk.
Index stage_of(IndexBuilder& indices, const Index& chunk, int64_t stages);

/// How a tile is loaded. What `fetch` gives waits in registers for `deposit` while an earlier chunk is
/// multiplied. A loader without `deposit` copies asynchronously.
struct Loader {
  int64_t lead; ///< in turns, ahead of the multiplication
  std::function<Vals(const Index& chunk)> fetch;
  std::function<void(const Index& chunk, const Vals&)> deposit = nullptr;
};

/// The turns after which others can read what was deposited, or copied.
inline constexpr int64_t deposit_iterations = 1;
inline constexpr int64_t copy_iterations = 2;
inline constexpr int64_t deposit_stages = deposit_iterations + 1;
inline constexpr int64_t copy_stages = copy_iterations + 1;

using TileDeposit = std::function<void(const Index& chunk, const Index& line, const Index& k, Val values)>;

/// Computes an operand, with all its producers, for a tile laid out as `tile` is. Adjacent threads get
/// adjacent vectors. Past the depth there are zeros, and the last line repeats. Without `deposit`, stores
/// them in `tile`.
Loader computing_loader(const TileJob& job, const Side& side, const PipelinedTile& tile,
                        TileDeposit deposit = nullptr);
/// The same for a tile of f32 that lies along k, whichever way the operand does. `change` comes before the
/// stores.
Loader transposing_loader(const TileJob& job, const Side& side, const PipelinedTile& tile,
                          Val (*change)(Val));

/// Starts a copy of a piece from global to shared memory; or of zeros, if `is_wanted` is given and false.
void copy_async(Builder& code, Value to, Value from, Val is_wanted = {});

/// Threads `sums` through `multiply` for each chunk. After that the staging memory is free.
Vals fold_chunks(const TileJob& job, int64_t chunk_k, ArrayRef<Loader> loaders, const Vals& sums,
                 function_ref<Vals(const Index& chunk, Vals sums)> multiply);

/// Runs `body` for each of this thread's share of `count` items, unrolled.
void for_own_items(Kernel& kernel, int64_t count,
                   function_ref<void(const Index& item, int64_t iteration)> body);

} // namespace fhc::cuda
