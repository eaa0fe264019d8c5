// 16-bit weights in the warp-specialised GEMM. `cp.async` copies them into swizzled lines of shared memory,
// whether they are K-major or transposed, and `wgmma` reads them there.
#include "codegen/cuda/gemm/tile.h"
#include "codegen/cuda/gemm/weight_tile.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {
namespace {

void copy_halves(const WeightTileLoad& load, ContractOp op) {
  const OperandStorage stored = storage_of(op.getRhs());
  const bool is_transposed = stored.layout == OperandLayout::transposed;
  constexpr int64_t vectors = step_line_bytes / vector_bytes;
  constexpr int64_t vector_halves = vector_bytes / 2;
  IndexBuilder& indices = load.kernel.indices;
  Shape shape = shape_of(op.getRhs());
  const int64_t k_extent = shape.back().value();
  const Index columns = indices.of(shape[shape.size() - 2]);
  if (is_transposed) std::swap(shape.back(), shape[shape.size() - 2]);

  const Index vector = thread_bits(load.kernel, 1, vectors);
  const Index own_line = thread_bits(load.kernel, vectors, warpgroup_threads);
  const Index swizzled = indices.of(indices.value(vector) ^ (indices.value(own_line) & (vectors - 1)));

  for (int64_t first = 0; first < weight_tile_columns; first += warpgroup_threads / vectors) {
    const Index line = own_line + first;
    Index column = load.first_column + (is_transposed ? vector * vector_halves : line);
    Index k = (load.step * step_k) + (is_transposed ? line : vector * vector_halves);
    if (!load.is_whole) column = min(column, columns - (is_transposed ? vector_halves : 1));
    Val exists;
    if (k_extent % step_k != 0) {
      exists = indices.value(k) < k_extent;
      k = min(k, k_extent - (is_transposed ? 1 : vector_halves));
    }
    Coordinates at = load.batch;
    at.append({is_transposed ? k : column, is_transposed ? column : k});
    copy_async(indices.code, load.to.address((line * step_line_bytes) + (swizzled * vector_bytes)),
               load.kernel.argument(stored.buffer).address(indices.flatten(at, shape)), exists);
  }
}

} // namespace

WeightTileMethod half_weights(ContractOp op, const RowImage& image, bool may_round) {
  const bool is_transposed = storage_of(op.getRhs()).layout == OperandLayout::transposed;
  const auto multiply = [=](Kernel& kernel, const Buffer& weight_tile, const Buffer& rows, Vals sums) {
    ProductGroup group(kernel.code, image.terms.dtype, image.rows, may_round ? sums : Vals());
    for (int64_t term = image.terms.count - 1; term >= 0; --term)
      for (int64_t part = 0; part < products_in_step; ++part)
        group.multiply({weight_tile.address(0), step_line_bytes, is_transposed},
                       {rows.address(image.term_at(term))}, part);
    if (may_round) return group.commit(1);
    for (auto [sum, part] : llvm::zip(sums, group.commit())) sum = sum + part;
    return sums;
  };
  const auto terms = static_cast<double>(image.terms.count);
  return {.kind = is_transposed ? "transposed" : "plain",
          .stage_bytes = weight_tile_columns * step_line_bytes,
          .leaves_wgmma_pending = may_round,
          .effort = {.cores = Cores::wgmma,
                     .products = terms,
                     .instructions = may_round ? 0 : 1.0 / step_k,
                     .left = {2 * terms},
                     .right = {2}},
          .load = [=](const WeightTileLoad& load) { copy_halves(load, op); },
          .multiply = multiply};
}

} // namespace fhc::cuda
