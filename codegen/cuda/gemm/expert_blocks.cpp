#include "codegen/cuda/gemm/expert_blocks.h"

namespace fhc::cuda {
namespace {

/// Gives each lane the sum over the lanes before it, by a scan along the edges of a hypercube.
Val sum_before_lane(Kernel& kernel, Val own) {
  Val total = own;
  Val before = kernel.code.constant(own.type(), 0);
  for (int64_t bit = 1; bit < warp_size; bit *= 2) {
    const Val other = kernel.from_other_lane(total, bit);
    before = before + select(ne(narrow(kernel.indices, kernel.lane) & bit, 0), other, 0);
    total = total + other;
  }
  return before;
}

} // namespace

ExpertBlocks::ExpertBlocks(Launches& launches, const Contractions& matmul, int64_t block_rows)
    : order_(launches.workspace(DType::i32, matmul.batch_count().max())),
      starts_(launches.workspace(DType::i32,
                                 (matmul.batch_count().max() / block_rows) + matmul.sorted_experts + 1)) {
  launches.add(4 * warp_size, [&](Kernel& kernel) {
    kernel.for_each_by_warp(matmul.sorted_experts, matmul.sorted_experts,
                            [&](const Index& expert) { sort(kernel, matmul, expert, block_rows); });
  });
}

/// One warp serves one expert. It goes through all choices twice: to count, and then to place its rows.
void ExpertBlocks::sort(Kernel& kernel, const Contractions& matmul, const Index& expert,
                        int64_t block_rows) const {
  IndexBuilder& indices = kernel.indices;
  const Index rows = indices.of(matmul.batch_count());
  const Val zero = kernel.code.constant(kernel.code.ops.getI32Type(), 0);
  const auto distance = [&](const Index& row) {
    const Coordinates batch = indices.unflatten(row, matmul.batch_shape);
    return indices.value(matrix_number(kernel, matmul.sibling_sets[0].heroes[0], batch) - expert);
  };
  const auto counting = [](Val count, Val condition) { return select(condition, count + 1, count); };

  const Vals counts =
      kernel.fold_from(kernel.lane, rows, warp_size, {zero, zero}, [&](const Index& row, const Vals& so_far) {
        const Val from_own = distance(row);
        return Vals{counting(so_far[0], from_own < 0), counting(so_far[1], eq(from_own, 0))};
      });
  const Val first = kernel.combine_lanes(counts[0], std::plus<>());
  const Index begin = widen(indices, first);
  const Index end = begin + widen(indices, kernel.combine_lanes(counts[1], std::plus<>()));
  const Val own_place = first + sum_before_lane(kernel, counts[1]);
  kernel.fold_from(kernel.lane, rows, warp_size, {own_place}, [&](const Index& row, const Vals& place) {
    const Val is_own = eq(distance(row), 0);
    kernel.code.when(is_own,
                     [&] { kernel.buffer(order_).store(widen(indices, place[0]), narrow(indices, row)); });
    return Vals{counting(place[0], is_own)};
  });

  // Each expert writes where its blocks end, and the first also where the first block begins.
  const Buffer starts = kernel.buffer(starts_);
  kernel.code.when(eq(indices.value(expert + kernel.lane), 0), [&] { starts.store(0, zero); });
  kernel.for_each_from(kernel.lane, (end / block_rows) - (begin / block_rows) + 1, warp_size,
                       [&](const Index& block) {
                         starts.store((begin / block_rows) + expert + block + 1,
                                      narrow(indices, min(begin + ((block + 1) * block_rows), end)));
                       });
}

Index ExpertBlocks::start(Kernel& kernel, const Index& block) const {
  return widen(kernel.indices, kernel.buffer(starts_).load(block));
}

Index ExpertBlocks::row_at(Kernel& kernel, const Index& place) const {
  // The row is the same for all of K, so its load is hoisted out of that loop.
  const OpBuilder::InsertionGuard guard(kernel.code.ops);
  kernel.code.hoist(place.atoms());
  return widen(kernel.indices, kernel.buffer(order_).load(place));
}

} // namespace fhc::cuda
