// The forward pass of attention, in the manner of FlashAttention. A block keeps a tile of one group's
// queries, and streams tiles of keys and values past them. An online softmax rescales the sums whenever the
// maximum grows, so no matrix of scores is stored. For each tile:
//
//     m' = max(m, max S)    P = exp(S - m')    l = l exp(m - m') + sum P    O = O exp(m - m') + P V
//
// The result is O / l. A single token goes to decode.h if it can, and is split as split_kv.h describes.
#include "codegen/cuda/attention/block.h"
#include "codegen/cuda/attention/cache.h"
#include "codegen/cuda/attention/split_kv.h"

namespace fhc::cuda {
namespace {

TileNeeds forward_needs(const AttentionGeometry& a) {
  const auto operand = [&](const Cached& cached, bool are_keys) {
    return ColumnOperand{cached.is_16_bit() ? cached.dtype() : a.dtype, cached.width(), are_keys, !are_keys,
                         cached.is_in_memory()};
  };
  return {a.dtype,
          a.group_count().max(),
          queries_in_group(a).max(),
          a.key_count.max(),
          {operand(Cached(a.keys), true), operand(Cached(a.values), false)},
          a.may_round};
}

Tiles::Stream stream_of(const AttentionBlock& a, Value tensor, const ColumnOperand& operand) {
  const SharedTile tile = a.tiles().for_columns(operand);
  if (tile.buffer.dtype() == a.dtype) return {tile, a.by_key(tensor)};
  return {tile, [&a, cached = Cached(tensor)](const Index& key, const Index& along, const Lanes& lanes) {
            return cached.bits(a.kernel, a.key_at(key, along), lanes);
          }};
}

/// Returns the softmax over the keys in `seen`, and the sums that are yet to be divided by its totals.
std::pair<OnlineSoftmax, Vals> attend(const AttentionBlock& a, const Range& rows, const Range& seen) {
  const Tiles& tiles = a.tiles();
  const TileNeeds needs = forward_needs(a);
  const Tiles::Stream keys = stream_of(a, a.keys, needs.streams[0]);
  const Tiles::Stream values = stream_of(a, a.values, needs.streams[1]);
  const SharedTile queries = tiles.hold(rows, keys.tile, a.by_query(a.queries, a.scale));
  const Vals start = a.empty_softmax().carried_with(tiles.zero_sums(values.tile));
  Vals result = tiles.fold_columns(seen, {keys, values}, start, [&](const Range& tile, Vals sums) {
    OnlineSoftmax softmax = OnlineSoftmax::take(sums, tiles);
    Fragment scores = a.scores(tiles.dots(queries, keys.tile), AttentionBlock::Rows::queries, rows, tile);
    sums = tiles.scale_rows(sums, softmax.advance(scores, tiles));
    return softmax.carried_with(tiles.add_weighted(sums, scores, values.tile, tile.count));
  });
  OnlineSoftmax softmax = OnlineSoftmax::take(result, tiles);
  result = softmax.finish(tiles, result);
  return {softmax, result};
}

void emit_by_tiles(AttentionBlock a, AttentionOp op) {
  a.for_each_task(AttentionBlock::Rows::queries, [&](const Range& queries) {
    const auto [softmax, sums] = attend(a, queries, a.keys_seen_by(queries));
    a.store_by_query(op, queries, a.tiles().scale_rows(sums, a.normalisers(softmax, queries)));
  });
}

void emit_split_kv(AttentionBlock a, const SplitKV& split_kv) {
  split_kv.for_each_task(a.kernel, [&](const SplitKV::Task& task) {
    a.enter_group(task.group);
    const auto [softmax, sums] = attend(a, task.heads, task.keys);
    a.tiles().write_sums(sums, a.value_width, task.heads,
                         [&](int64_t own, const Index& head, const Index& along, Val some, const Lanes&) {
                           split_kv.store(a.kernel, task, head, along,
                                          {softmax.maxima[own], softmax.totals[own], some});
                         });
  });
}

} // namespace

void emit_attention(Launches& launches, AttentionOp op) {
  const AttentionGeometry a = AttentionGeometry::of(op);
  if (a.tokens == 1 && try_decode_attention(launches, op)) return;
  const TileShape shape = TileShape::choose(forward_needs(a));
  if (a.tokens != 1)
    return launches.add(shape.threads(), [&](Kernel& kernel) { emit_by_tiles({kernel, a, shape}, op); });
  const SplitKV split_kv(launches, op, shape.rows, 2);
  launches.add(shape.threads(), [&](Kernel& kernel) { emit_split_kv({kernel, a, shape}, split_kv); });
  split_kv.add_merge(launches);
}

} // namespace fhc::cuda
