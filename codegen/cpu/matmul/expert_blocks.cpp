#include "codegen/cpu/matmul/expert_blocks.h"

namespace fhc::cpu {

ExpertBlocks::ExpertBlocks(Kernel& kernel, const Contractions& matmul, int64_t max_rows, int64_t unit)
    : indices_(kernel.indices), order_(kernel.scratch(DType::i64, matmul.batch_count().max())) {
  const ContractOp hero = matmul.sibling_sets[0].heroes[0];
  const int64_t experts = matmul.sorted_experts;
  const Index rows = indices_.of(matmul.batch_count());
  starts_ = kernel.scratch(DType::i64, (matmul.batch_count().max() / max_rows) + experts + 1);

  // An expert's counter first counts its rows, and then gives the place of its next one.
  const Buffer counters = kernel.scratch(DType::i64, experts);
  const auto advance = [&](const Index& row) {
    const Index expert = matrix_number(kernel, hero, indices_.unflatten(row, matmul.batch_shape));
    const Val before = counters.load(expert);
    counters.store(expert, before + 1);
    return indices_.of(before);
  };
  indices_.for_each(experts, [&](const Index& expert) { counters.store(expert, kernel.code.i64(0)); });
  indices_.for_each(rows, [&](const Index& row) { advance(row); });

  const Val zero = kernel.code.i64(0);
  const Vals totals = indices_.fold(experts, 1, {zero, zero}, [&](const Index& expert, const Vals& before) {
    const Index place = indices_.of(before[0]);
    const Index first_block = indices_.of(before[1]);
    const Index own = indices_.of(counters.load(expert));
    counters.store(expert, before[0]);
    const Index blocks = ceil_div(own, max_rows);
    const Index block_rows = (ceil_div(own, unit) + max(blocks, 1) - 1) / max(blocks, 1) * unit;
    indices_.for_each(blocks, [&](const Index& block) {
      starts_.store(first_block + block, indices_.value(place + (block * block_rows)));
    });
    return Vals{indices_.value(place + own), indices_.value(first_block + blocks)};
  });
  count_ = indices_.of(totals[1]);
  starts_.store(count_, totals[0]);
  indices_.for_each(rows, [&](const Index& row) { order_.store(advance(row), indices_.value(row)); });
}

Index ExpertBlocks::row_at(const Index& place) const {
  // The load leaves the loops over a row's elements, so that what depends only on the row can leave them too.
  const OpBuilder::InsertionGuard guard(indices_.code.ops);
  indices_.code.hoist(place.atoms());
  return indices_.of(order_.load(place));
}

} // namespace fhc::cpu
