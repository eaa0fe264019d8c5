// A GEMM tile for 16-bit weights on tensor cores. The left operand is split into terms as halves.h describes,
// with one scale for each row in each chunk of K.
#include "codegen/common/blocks.h"
#include "codegen/cuda/gemm/warp_tile.h"
#include "codegen/cuda/gemm/warpgroup_tile.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {
namespace {

constexpr int64_t half_k = mma_chunk_bytes / 2;

Loader copying_loader(const TileJob& job, const Buffer& matrix, const PipelinedTile& tile) {
  return {copy_iterations, [=, &job](const Index& chunk) {
            IndexBuilder& indices = job.kernel.indices;
            const int64_t vectors = tile.k_extent / tile.vector_width();
            for_own_items(job.kernel, tile.lines * vectors, [&](const Index& item, int64_t) {
              const Index line = item / vectors;
              const Index within = item % vectors * tile.vector_width();
              const Index k = (chunk * tile.k_extent) + within;
              const bool is_whole = job.k_extent.is_multiple_of(tile.k_extent);
              const Index column = job.first_column + min(line, job.right.count - 1);
              const Index at =
                  (column * job.k_extent) + (is_whole ? k : min(k, job.k_extent - tile.vector_width()));
              copy_async(indices.code, tile.buffer.address(tile.offset(chunk, line, within)),
                         matrix.address(at), is_whole ? Val() : indices.value(k - job.k_extent) < 0);
            });
            return Vals();
          }};
}

class HalfTile {
public:
  HalfTile(TileJob& job, HalfTerms terms)
      : job_(job), kernel_(job.kernel), terms_(terms),
        right_(job, terms.dtype, job.right.capacity, half_k,
               job.right.is_k_major || job.cores == Cores::wgmma, copy_stages) {
    for (int64_t term = 0; term < terms.count; ++term)
      left_.emplace_back(job, terms.dtype, job.left.capacity, half_k, true, deposit_stages);
    scales_ = job.take(DType::f32, deposit_stages * job.left.capacity);
  }

  /// `Owner` is `WarpTile` or `WarpgroupTile`.
  template <typename Owner>
  void emit() {
    const OperandStorage stored = right_storage_of(job_.op);
    const Loader right =
        has_copyable_halves(job_.op) && stored.layout == OperandLayout::row_major && right_.is_k_major
            ? copying_loader(job_, kernel_.argument(stored.buffer), right_)
            : computing_loader(job_, job_.right, right_);
    const Loader left = computing_loader(job_, job_.left, left_[0], std::bind_front(&HalfTile::split, this));
    const Owner owner(job_);
    owner.store(fold_chunks(job_, half_k, {right, left}, owner.zeros(), [&](const Index& chunk, Vals sums) {
      return add_chunk(owner, chunk, std::move(sums));
    }));
  }

private:
  Index scale_at(const Index& chunk, const Index& row) const {
    return (stage_of(kernel_.indices, chunk, deposit_stages) * job_.left.capacity) + row;
  }

  void split(const Index& chunk, const Index& row, const Index& k, Val values) const {
    const auto larger = [](Val a, Val b) { return max(a, b); };
    const Val largest =
        kernel_.combine_lanes(fold_lanes(magnitude_bits(values), larger), larger, 1, half_k / values.lanes());
    const HalfTerms::Scale scale = terms_.scale_for(largest);
    kernel_.code.when(eq(kernel_.indices.value(k), 0),
                      [&] { scales_.store(scale_at(chunk, row), scale.after); });
    for (const auto [tile, term] : llvm::zip(left_, terms_.split(values * scale.before)))
      tile.buffer.store_vector(tile.offset(chunk, row, k), term);
  }

  Vals add_chunk(const WarpgroupTile& group, const Index& chunk, Vals sums) const {
    const Vals parts = group.multiply(left_, right_, chunk, {});
    const std::array scales = {scales_.load(scale_at(chunk, group.row(0))),
                               scales_.load(scale_at(chunk, group.row(1)))};
    for (auto [i, sum] : llvm::enumerate(sums)) sum = mul_add(parts[i], scales[i / 2 % 2], sum);
    return sums;
  }

  Vals add_chunk(const WarpTile& warp, const Index& chunk, Vals sums) const {
    SmallVector<Vals> right;
    for (int64_t j = 0; j < warp.across; ++j) right.push_back(warp.right_fragments(right_, chunk, j));
    const Val zero = kernel_.code.constant(sums[0].type(), 0);
    for (int64_t i = 0; i < warp.down; ++i) {
      SmallVector<Vals> parts(warp.across, Vals(4, zero));
      for (const PipelinedTile& term : llvm::reverse(left_)) {
        for (int64_t step = 0; step < mma_steps; ++step) {
          const Vals left = warp.left_fragment(term, chunk, i, step);
          for (int64_t j = 0; j < warp.across; ++j)
            parts[j] =
                multiply_fragments(terms_.dtype, left, ArrayRef(right[j]).slice(2 * step, 2), parts[j]);
        }
      }
      const std::array scales = {scales_.load(scale_at(chunk, warp.row(i, 0))),
                                 scales_.load(scale_at(chunk, warp.row(i, 1)))};
      for (int64_t j = 0; j < warp.across; ++j)
        for (auto [e, sum] : llvm::enumerate(warp.sums_of(sums, i, j)))
          sum = mul_add(parts[j][e], scales[e / 2], sum);
    }
    return sums;
  }

  TileJob& job_;
  Kernel& kernel_;
  HalfTerms terms_;
  PipelinedTile right_;
  Buffer scales_;
  SmallVector<PipelinedTile, 3> left_;
};

} // namespace

TileMethod half_method(HalfTerms terms, TileSize shape, Cores cores) {
  const auto count = static_cast<double>(terms.count);
  return {(terms.count * PipelinedTile::bytes(terms.dtype, shape.rows, half_k, deposit_stages)) +
              (deposit_stages * shape.rows * byte_width(DType::f32)) +
              PipelinedTile::bytes(terms.dtype, shape.columns, half_k, copy_stages),
          {.cores = cores,
           .products = count,
           .instructions = 1.0 / half_k,
           .left = {4, (1 + count) * computing_instructions},
           .right = {2, 1},
           .waits_after = half_k},
          [=](TileJob& job) {
            HalfTile tile(job, terms);
            cores == Cores::wgmma ? tile.emit<WarpgroupTile>() : tile.emit<WarpTile>();
          }};
}

} // namespace fhc::cuda
