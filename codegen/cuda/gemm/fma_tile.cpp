// A GEMM tile on CUDA cores, by register tiling. The threads form a 16 x 16 square, and each accumulates the
// outer product of a few rows and a few columns: 8 x 8 sums in a tile of 128 x 128. An operand keeps its
// orientation in shared memory, and is read in vectors either way.
#include "codegen/common/numerics.h"
#include "codegen/cuda/gemm/tile.h"

namespace fhc::cuda {
namespace {

constexpr int64_t fma_k = 16;
constexpr int64_t square_side = 16;

/// The lines of an operand that one thread multiplies.
struct OwnLines {
  int64_t count() const { return tile.lines / square_side; }
  /// This many of the thread's lines are adjacent.
  int64_t run() const { return tile.is_k_major ? 1 : std::min(count(), tile.vector_width()); }
  Index line(int64_t i) const { return (((i / run() * square_side) + position) * run()) + (i % run()); }

  /// Loads, for each line, one vector's worth of elements from `k` on.
  SmallVector<Vals> load(const Index& chunk, const Index& k) const {
    SmallVector<Vals> elements(count());
    const int64_t lanes = tile.is_k_major ? tile.vector_width() : run();
    for (int64_t i = 0; i < count(); i += run()) {
      for (int64_t step = 0; step < (tile.is_k_major ? 1 : tile.vector_width()); ++step) {
        const Val vector = tile.buffer.load_vector(tile.offset(chunk, line(i), k + step), lanes);
        for (int64_t lane = 0; lane < lanes; ++lane)
          elements[tile.is_k_major ? i : i + lane].push_back(lane_of(vector, lane));
      }
    }
    return elements;
  }

  PipelinedTile tile;
  Index position;
};

void emit_fma_tile(TileJob& job, DType dtype) {
  Kernel& kernel = job.kernel;
  const auto tile_for = [&](const Side& side) {
    return PipelinedTile(job, dtype, side.capacity, fma_k, side.is_k_major, deposit_stages);
  };
  // A warp covers 4 x 8 threads of the square.
  const OwnLines rows{tile_for(job.left), (kernel.warp / 2 * 4) + (kernel.lane / 8)};
  const OwnLines columns{tile_for(job.right), (kernel.warp % 2 * 8) + (kernel.lane % 8)};

  const auto add_vector = [&](const Index& chunk, const Index& k, Vals sums) {
    const SmallVector<Vals> left = rows.load(chunk, k);
    const SmallVector<Vals> right = columns.load(chunk, k);
    for (int64_t step = 0; step < rows.tile.vector_width(); ++step)
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = mul_add(left[i / right.size()][step], right[i % right.size()][step], sum);
    return sums;
  };
  const Vals totals = fold_chunks(
      job, fma_k,
      {computing_loader(job, job.left, rows.tile), computing_loader(job, job.right, columns.tile)},
      Vals(rows.count() * columns.count(), identity_of(kernel.code, Function::add, dtype)),
      [&](const Index& chunk, const Vals& sums) {
        return kernel.indices.fold(
            fma_k, rows.tile.vector_width(), sums,
            [&](const Index& k, const Vals& so_far) { return add_vector(chunk, k, so_far); });
      });
  for (int64_t i = 0; i < std::ssize(totals); i += columns.run())
    job.store(rows.line(i / columns.count()), columns.line(i % columns.count()),
              vector_from(ArrayRef(totals).slice(i, columns.run())));
}

} // namespace

TileMethod fma_method(DType dtype, TileSize shape) {
  // Each element of shared memory is read by a whole side of the square.
  const auto bytes = static_cast<double>(byte_width(dtype));
  const Effort::Element element{bytes, computing_instructions + square_side};
  return {PipelinedTile::bytes(dtype, shape.rows, fma_k, deposit_stages) +
              PipelinedTile::bytes(dtype, shape.columns, fma_k, deposit_stages),
          {.cores = Cores::cuda,
           .instructions = bytes / 4,
           .left = element,
           .right = element,
           .waits_after = fma_k},
          [=](TileJob& job) { emit_fma_tile(job, dtype); }};
}

} // namespace fhc::cuda
