// Attention for many tokens: a task is a block of queries.
#include "codegen/cpu/query_block.h"

namespace fhc::cpu {

void emit_attention_blocks(const Attention& a, Value result) {
  QueryBlock block(a);
  const Rows values = block.key_rows(a.value_width);
  const Buffer sums = block.per_element(a.value_width);
  const Index blocks = block.block_count();
  a.kernel.for_each_task(a.kernel.indices.of(a.group_count()) * blocks, [&](const Index& task) {
    const Attention::Group group = a.group(task / blocks);
    block.begin(group, task % blocks);
    block.clear(sums, a.value_width);
    block.for_each_key_tile([&](const KeyTile& keys) {
      block.score(keys);
      block.weigh(keys);
      const Val has_non_finite =
          a.stage(a.values, group, keys.first, keys.count, values.buffer, values.stride);
      block.add_weighted_rows(values, keys.count, has_non_finite, block.scores, sums, /*decay=*/true);
    });
    block.transpose_out(
        sums, [&](const Index& query) { return reciprocal_or_zero(block.totals.load(query)); }, result);
  });
}

} // namespace fhc::cpu
