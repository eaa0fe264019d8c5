// Flash attention for many tokens (prefill). A task is a few blocks of queries, which go through the keys a
// tile at a time with an online softmax. The blocks share the packing of each tile of keys and values,
// because for a quantized cache that costs half as much as one block's products.
#include "codegen/cpu/attention/query_block.h"

namespace fhc::cpu {
namespace {

constexpr int64_t max_blocks_in_task = 6;
constexpr int64_t tasks_to_share = 16;

} // namespace

void emit_prefill(const Attention& a, Value result) {
  IndexBuilder& indices = a.kernel.indices;
  QueryBlock block(a, max_blocks_in_task);
  const Rows values = block.key_rows(a.value_width);
  const int64_t sums_size = round_up(a.value_width, block.tile().rows) * block.size();
  const Buffer all_sums = a.kernel.scratch(a.dtype, max_blocks_in_task * sums_size);

  const Index groups = indices.of(a.group_count());
  const Index blocks = block.block_count();
  const Index share = min((groups * blocks / tasks_to_share) + 1, max_blocks_in_task);
  const Index tasks_in_group = (blocks + share - 1) / share;
  a.kernel.for_each_task(groups * tasks_in_group, [&](const Index& task) {
    const Attention::Group group = a.group(task / tasks_in_group);
    const Index first = task % tasks_in_group * share;
    const Index count = min(blocks - first, share);
    const auto for_each_block = [&](function_ref<void(const Buffer& sums)> body) {
      indices.for_each(count, [&](const Index& slot) {
        block.move_to(group, first + slot, slot);
        body(all_sums.from(slot * sums_size, a.dtype));
      });
    };

    for_each_block([&](const Buffer& sums) {
      block.begin();
      block.clear(sums, a.value_width);
    });
    block.for_each_key_tile(first, count, [&](const KeyTile& packed) {
      block.pack_keys(group, packed);
      const Val has_non_finite =
          a.pack(a.values, group, packed.first, packed.count, values.buffer, values.stride);
      for_each_block([&](const Buffer& sums) {
        const KeyTile keys = block.visible_part(packed);
        block.unless_masked(keys, [&](Val hides_some) {
          block.score(keys, hides_some);
          block.update_softmax(keys);
          block.add_weighted_rows(values, keys.count, has_non_finite, block.scores, sums, /*merges=*/true);
        });
      });
    });
    for_each_block([&](const Buffer& sums) {
      block.transpose_out(sums, [&](const Index& query) { return block.normaliser(query, {}); }, result);
    });
  });
}

} // namespace fhc::cpu
