// A GEMM tile for f32 on tensor cores. Both operands are rounded to tf32 on their way into shared memory.
#include "codegen/cuda/gemm/warp_tile.h"
#include "codegen/cuda/gemm/warpgroup_tile.h"

namespace fhc::cuda {
namespace {

constexpr int64_t tf32_k = mma_chunk_bytes / 4;
constexpr int64_t warpgroup_tf32_k = 32;

Val round_to_tf32(Val x) {
  return bitcast(x.element(), vector_from(llvm::map_to_vector(lanes_in(x), tf32_word)));
}

Loader rounding_loader(const TileJob& job, const Side& side, const PipelinedTile& tile) {
  return computing_loader(job, side, tile, [=](const Index& chunk, const Index& line, const Index& k, Val x) {
    tile.buffer.store_vector(tile.offset(chunk, line, k), round_to_tf32(x));
  });
}

void emit_tf32_by_warps(TileJob& job) {
  const WarpTile warp(job);
  const PipelinedTile left(job, DType::f32, job.left.capacity, tf32_k, job.left.is_k_major, deposit_stages);
  const PipelinedTile right(job, DType::f32, job.right.capacity, tf32_k, job.right.is_k_major,
                            deposit_stages);
  const auto add_chunk = [&](const Index& chunk, Vals sums) {
    SmallVector<Vals> columns;
    for (int64_t j = 0; j < warp.across; ++j) columns.push_back(warp.right_fragments(right, chunk, j));
    for (int64_t step = 0; step < mma_steps; ++step) {
      for (int64_t i = 0; i < warp.down; ++i) {
        const Vals rows = warp.left_fragment(left, chunk, i, step);
        for (int64_t j = 0; j < warp.across; ++j) {
          const llvm::MutableArrayRef<Val> own = warp.sums_of(sums, i, j);
          llvm::copy(multiply_fragments(DType::f32, rows, ArrayRef(columns[j]).slice(2 * step, 2), own),
                     own.begin());
        }
      }
    }
    return sums;
  };
  warp.store(fold_chunks(job, tf32_k,
                         {rounding_loader(job, job.left, left), rounding_loader(job, job.right, right)},
                         warp.zeros(), add_chunk));
}

/// `wgmma` cannot transpose tf32, so the loaders do.
void emit_tf32_by_warpgroups(TileJob& job) {
  const WarpgroupTile group(job);
  const PipelinedTile left(job, DType::f32, job.left.capacity, warpgroup_tf32_k, true, deposit_stages);
  const PipelinedTile right(job, DType::f32, job.right.capacity, warpgroup_tf32_k, true, deposit_stages);
  group.store(fold_chunks(job, warpgroup_tf32_k,
                          {transposing_loader(job, job.left, left, round_to_tf32),
                           transposing_loader(job, job.right, right, round_to_tf32)},
                          group.zeros(), [&](const Index& chunk, Vals sums) {
                            return group.multiply(left, right, chunk, std::move(sums));
                          }));
}

} // namespace

TileMethod tf32_method(TileSize shape, Cores cores) {
  const int64_t k_extent = cores == Cores::wgmma ? warpgroup_tf32_k : tf32_k;
  const Effort::Element element{4, computing_instructions};
  return {PipelinedTile::bytes(DType::f32, shape.rows, k_extent, deposit_stages) +
              PipelinedTile::bytes(DType::f32, shape.columns, k_extent, deposit_stages),
          {.cores = cores, .products = 2, .left = element, .right = element, .waits_after = k_extent},
          cores == Cores::wgmma ? emit_tf32_by_warpgroups : emit_tf32_by_warps};
}

} // namespace fhc::cuda
