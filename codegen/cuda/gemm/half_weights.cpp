// 16-bit weights are copied into swizzled lines, whichever way they lie, and `wgmma` reads them there.
#include "codegen/cuda/gemm/weight_tile.h"
#include "codegen/cuda/gemm/tile.h"

namespace fhc::cuda {
namespace {

void copy_halves(const SlabLoad& load, ContractOp op, const StoredHalves& stored) {
  constexpr int64_t pieces = step_line_bytes / piece_bytes;
  constexpr int64_t piece_halves = piece_bytes / 2;
  IndexBuilder& indices = load.kernel.indices;
  Shape shape = shape_of(op.getRhs());
  const int64_t depth = shape.back().value();
  const Index columns = indices.of(shape[shape.size() - 2]);
  if (stored.is_transposed) std::swap(shape.back(), shape[shape.size() - 2]);

  const Index piece = thread_bits(load.kernel, 1, pieces);
  const Index own_line = thread_bits(load.kernel, pieces, warpgroup_threads);
  const Index swizzled = indices.of(indices.value(piece) ^ (indices.value(own_line) & (pieces - 1)));

  for (int64_t first = 0; first < slab_columns; first += warpgroup_threads / pieces) {
    const Index line = own_line + first;
    Index column = load.first_column + (stored.is_transposed ? piece * piece_halves : line);
    Index k = (load.step * step_depth) + (stored.is_transposed ? line : piece * piece_halves);
    if (!load.is_whole) column = min(column, columns - (stored.is_transposed ? piece_halves : 1));
    Val exists;
    if (depth % step_depth != 0) {
      exists = indices.value(k) < depth;
      k = min(k, depth - (stored.is_transposed ? 1 : piece_halves));
    }
    Coordinates at = load.batch;
    at.append({stored.is_transposed ? k : column, stored.is_transposed ? column : k});
    copy_piece(indices.code, load.to.address((line * step_line_bytes) + (swizzled * piece_bytes)),
               load.kernel.argument(stored.argument).address(indices.flatten(at, shape)), exists);
  }
}

} // namespace

SlabMethod half_slab(ContractOp op, const StoredHalves& stored, const RowImage& image, bool may_round) {
  const auto multiply = [=](Kernel& kernel, const Buffer& slab, const Buffer& rows, Vals sums) {
    ProductGroup group(kernel.code, image.terms.dtype, image.rows, may_round ? sums : Vals());
    for (int64_t term = image.terms.count - 1; term >= 0; --term)
      for (int64_t part = 0; part < products_in_step; ++part)
        group.multiply({slab.address(0), step_line_bytes, stored.is_transposed},
                       {rows.address(image.term_at(term))}, part);
    if (may_round) return group.commit(1);
    for (auto [sum, part] : llvm::zip(sums, group.commit())) sum = sum + part;
    return sums;
  };
  const auto terms = static_cast<double>(image.terms.count);
  return {.kind = stored.is_transposed ? "transposed" : "plain",
          .stage_bytes = slab_columns * step_line_bytes,
          .runs_on = may_round,
          .effort = {.cores = Cores::wgmma,
                     .products = terms,
                     .instructions = may_round ? 0 : 1.0 / step_depth,
                     .left = {2 * terms},
                     .right = {2}},
          .load = [=](const SlabLoad& load) { copy_halves(load, op, stored); },
          .multiply = multiply};
}

} // namespace fhc::cuda
