// The software-pipelined main loop of a GEMM tile. A block goes along K in chunks. Loaders bring each chunk
// of the operands into shared memory, some iterations before a method multiplies it into accumulators in
// registers.
//
// For example, while chunk 5 is multiplied, chunk 6 of the left operand is computed into a second stage, and
// `cp.async` copies chunk 7 of the weights into the third of theirs.
#pragma once

#include "codegen/cuda/gemm/blocking.h"
#include "codegen/cuda/gemm/halves.h"
#include "codegen/cuda/registers.h"

namespace fhc::cuda {

inline constexpr int64_t tile_threads = 256;
/// This is the widest access of one lane, and the length of a matrix's row for `ldmatrix`.
inline constexpr int64_t vector_bytes = 16;

/// One operand of a tile. Its lines are the tile's rows for the left operand, and its columns for the right.
struct Side {
  int64_t capacity;
  Index count;     ///< This many lines exist, and always at least one.
  bool is_k_major; ///< If set, neighbours in memory differ in k rather than in their line.
  std::function<Val(const Index& line, const Index& k, const Lanes&)> read;
};

/// One tile of one contraction.
struct TileJob {
  /// Allocates shared memory out of the method's `operand_bytes`.
  Buffer take(DType dtype, int64_t count);

  Kernel& kernel;
  ContractOp op;
  Cores cores;
  Index first_column; ///< This counts in the right operand's buffer, taken as one tall matrix.
  Index k_extent;
  Side left;
  Side right;
  /// Takes the finished sums, a vector of adjacent columns at a time.
  std::function<void(const Index& row, const Index& column, Val sums)> store;
  Buffer operand_memory;
  int64_t operand_bytes;
  int64_t taken_bytes = 0;
};

/// A way to multiply a tile, with its cost and the shared memory for its operands.
struct TileMethod {
  int64_t operand_bytes;
  Effort effort;
  std::function<void(TileJob&)> emit;
};

/// Multiplies on CUDA cores, in f32 or f64.
TileMethod fma_method(DType dtype, TileSize shape);
/// Multiplies on tensor cores. All values of the right operand must be exact in the terms' type.
TileMethod half_method(HalfTerms terms, TileSize shape, Cores cores);
TileMethod tf32_method(TileSize shape, Cores cores);
TileMethod quantized_method(ContractOp op, TileSize shape);

/// An operand's pipeline stages in shared memory, one chunk in each, laid out so that no access has a bank
/// conflict.
class PipelinedTile {
public:
  PipelinedTile(TileJob& job, DType dtype, int64_t lines, int64_t k_extent, bool is_k_major, int64_t stages);
  static int64_t bytes(DType dtype, int64_t lines, int64_t k_extent, int64_t stages);

  /// An access from this offset runs in memory order, and must stay within its 16-byte vector.
  Index offset(const Index& chunk, const Index& line, const Index& k) const;
  /// Gives the offset of a line. The tile must be K-major.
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

/// Gives the pipeline stage that holds the chunk.
Index stage_of(IndexBuilder& indices, const Index& chunk, int64_t stages);

/// How a tile is loaded. What `fetch` gives waits in registers for `deposit` while an earlier chunk is
/// multiplied. A loader without `deposit` copies asynchronously.
struct Loader {
  int64_t lead; ///< It runs this many iterations ahead of the multiplication.
  std::function<Vals(const Index& chunk)> fetch;
  std::function<void(const Index& chunk, const Vals&)> deposit = nullptr;
};

/// Other threads can read a chunk this many iterations after it was fetched for a deposit, or copied.
inline constexpr int64_t deposit_iterations = 1;
inline constexpr int64_t copy_iterations = 2;
inline constexpr int64_t deposit_stages = deposit_iterations + 1;
inline constexpr int64_t copy_stages = copy_iterations + 1;

using TileDeposit = std::function<void(const Index& chunk, const Index& line, const Index& k, Val values)>;

/// Computes an operand, with all its producers, in the layout of `tile`. Adjacent threads get adjacent
/// vectors. Positions past K hold zeros, and the last line repeats. Without `deposit`, it stores the values
/// in `tile`.
Loader computing_loader(const TileJob& job, const Side& side, const PipelinedTile& tile,
                        TileDeposit deposit = nullptr);
/// Computes an operand into a K-major tile of f32, and transposes it if need be. `change` is applied to the
/// values before they are stored.
Loader transposing_loader(const TileJob& job, const Side& side, const PipelinedTile& tile,
                          Val (*change)(Val));

/// Starts a `cp.async` of 16 bytes from global to shared memory. It writes zeros if `is_wanted` is given and
/// false.
void copy_async(Builder& code, Value to, Value from, Val is_wanted = {});

/// Emits the main loop, which carries `sums` through `multiply` for each chunk. Afterwards the operands'
/// shared memory is free.
Vals fold_chunks(const TileJob& job, int64_t chunk_k, ArrayRef<Loader> loaders, const Vals& sums,
                 function_ref<Vals(const Index& chunk, Vals sums)> multiply);

/// Distributes `count` items over the block's threads, and runs `body` on each, unrolled.
void for_own_items(Kernel& kernel, int64_t count,
                   function_ref<void(const Index& item, int64_t iteration)> body);

} // namespace fhc::cuda
