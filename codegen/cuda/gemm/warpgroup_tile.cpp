#include "codegen/cuda/gemm/warpgroup_tile.h"

namespace fhc::cuda {

WarpgroupTile::WarpgroupTile(const TileJob& job) : job_(job), columns_(job.right.capacity) {
  const Index group = job.kernel.thread / warpgroup_threads;
  if (job.left.capacity > warpgroup_rows) {
    first_row_ = group * warpgroup_rows;
  } else {
    columns_ /= tile_threads / warpgroup_threads;
    first_column_ = group * columns_;
  }
}

std::optional<Cores> WarpgroupTile::cores_for(TileSize shape, const Target& target) {
  if (target.is_hopper() && shape.rows >= warpgroup_rows) return Cores::wgmma;
  // Each of the eight warps needs at least 16 x 8 sums, and four or eight warps lie across the columns.
  const bool suits_warps = shape.columns >= (shape.rows > 16 ? 32 : 64);
  return suits_warps ? std::optional(Cores::mma) : std::nullopt;
}

Vals WarpgroupTile::multiply(ArrayRef<PipelinedTile> lefts, const PipelinedTile& right, const Index& chunk,
                             Vals sums) const {
  const DType dtype = right.buffer.dtype();
  const int64_t line_bytes = right.k_extent * byte_width(dtype);
  const auto matrix = [&](const PipelinedTile& tile, const Index& line) {
    return SharedMatrix{tile.buffer.address(tile.line_start(chunk, line)), line_bytes};
  };
  ProductGroup group(job_.kernel.code, dtype, columns_, std::move(sums));
  for (const PipelinedTile& left : llvm::reverse(lefts))
    for (int64_t step = 0; step < line_bytes / wgmma_step_bytes; ++step)
      group.multiply(matrix(left, first_row_), matrix(right, first_column_), step);
  return group.commit();
}

Index WarpgroupTile::row(int64_t half) const {
  return first_row_ + (job_.kernel.warp % 4 * 16) + (half * 8) + (job_.kernel.lane / 4);
}

void WarpgroupTile::store(const Vals& sums) const {
  for (int64_t pair = 0; pair < std::ssize(sums) / 2; ++pair)
    job_.store(row(pair % 2), first_column_ + (pair / 2 * 8) + (job_.kernel.lane % 4 * 2),
               vector_from(ArrayRef(sums).slice(2 * pair, 2)));
}

} // namespace fhc::cuda
