// The backward pass of attention, in the manner of FlashAttention. The weights P are recomputed a tile at a
// time:
//
//     dV = P^T dO      dS = P * (dO V^T - rowsum(dO * O))      dQ = scale dS K      dK = scale dS^T Q
//
// One launch goes by tiles of queries and gives dQ; a second goes by tiles of keys and gives dK and dV. So
// each sum has one writer and one order, and needs no atomic.
#include "codegen/common/numerics.h"
#include "codegen/cuda/attention/block.h"

namespace fhc::cuda {
namespace {

using Rows = AttentionBlock::Rows;

/// A query's softmax statistics, which the first launch computes and leaves for the second.
struct Summary {
  Val shift;
  Val factor;
  Val alignment; ///< This is rowsum(dO * O).

  Val weight(const Tiles& tiles, Val score) const { return tiles.exp(score - shift) * factor; }

  static constexpr int64_t size = vector_lanes;
  static Summary load(const Buffer& from, const Index& slot) {
    const Vals all = lanes_in(from.load_vector(slot * size, size));
    return {all[0], all[1], all[2]};
  }
  void store(const Buffer& to, const Index& slot) const {
    to.store_vector(slot * size, vector_from({shift, factor, alignment, alignment}));
  }
};

/// A tile that is kept in 16 bits takes its elements as their bits.
Tiles::Stream rounded_stream(const AttentionBlock& a, const ColumnOperand& operand,
                             const Tiles::Source& source) {
  const SharedTile tile = a.tiles().for_columns(operand);
  const DType dtype = tile.buffer.dtype();
  if (dtype == a.dtype) return {tile, source};
  return {tile, [=](const Index& line, const Index& along, const Lanes& lanes) {
            return to_memory(convert(source(line, along, lanes), DType::f32, dtype), dtype);
          }};
}

SmallVector<Summary> summarise(const AttentionBlock& a, AttentionGradOp op, const Range& rows,
                               const SharedTile& queries, Tiles::Stream keys) {
  const Tiles& tiles = a.tiles();
  keys.tile.poison.reset();
  Vals carried = tiles.fold_columns(
      a.keys_seen_by(rows), {keys}, a.empty_softmax().carried_with(), [&](const Range& tile, Vals so_far) {
        OnlineSoftmax softmax = OnlineSoftmax::take(so_far, tiles);
        Fragment scores = a.scores(tiles.dots(queries, keys.tile), Rows::queries, rows, tile);
        softmax.advance(scores, tiles);
        return softmax.carried_with();
      });
  OnlineSoftmax softmax = OnlineSoftmax::take(carried, tiles);
  softmax.finish(tiles);
  const auto product = [&](const Index& query, const Index& along, const Lanes& lanes) {
    const Val output = a.kernel.elements.at(op.getOutput(), a.query_at(query, along), lanes);
    return output * a.kernel.elements.at(op.getDOutput(), a.query_at(query, along), lanes);
  };
  const Vals factors = a.normalisers(softmax, rows);
  SmallVector<Summary> summaries;
  for (int64_t i = 0; i < tiles.own_rows(); ++i)
    summaries.push_back({softmax_shift(softmax.maxima[i]), factors[i],
                         tiles.sum_along(rows.at(tiles.row(i)), a.value_width, product)});
  return summaries;
}

void emit_by_queries(AttentionBlock a, AttentionGradOp op, const TileNeeds& needs,
                     const Workspace& workspace) {
  const Tiles& tiles = a.tiles();
  const Tiles::Stream keys = rounded_stream(a, needs.streams[0], a.by_key(a.keys));
  const Tiles::Stream values = rounded_stream(a, needs.streams[1], a.by_key(a.values));
  a.for_each_task(Rows::queries, [&](const Range& rows) {
    const SharedTile queries = tiles.hold(rows, keys.tile, a.by_query(a.queries, a.scale));
    const SharedTile d_outputs = tiles.hold(rows, values.tile, a.by_query(op.getDOutput()));
    const SmallVector<Summary> summaries = summarise(a, op, rows, queries, keys);
    tiles.once_per_row(rows, [&](int64_t own, const Index& query) {
      summaries[own].store(a.kernel.buffer(workspace), a.slot_of(query));
    });
    const auto add_tile = [&](const Range& tile, const Vals& so_far) {
      Fragment slopes;
      const Fragment scores = a.scores(tiles.dots(queries, keys.tile), Rows::queries, rows, tile, &slopes);
      Fragment gradients = tiles.dots(d_outputs, values.tile);
      for (const auto [i, summary] : llvm::enumerate(summaries))
        for (const auto [score, gradient, slope] : llvm::zip_equal(scores[i], gradients[i], slopes[i]))
          gradient = score_gradient(summary.weight(tiles, score), gradient, summary.alignment, slope);
      return tiles.add_weighted(so_far, gradients, keys.tile, tile.count);
    };
    const Vals own =
        tiles.fold_columns(a.keys_seen_by(rows), {keys, values}, tiles.zero_sums(keys.tile), add_tile);
    const Vals sums = tiles.across_warps(own, std::plus<>());
    a.store_by_query(op.getDQueries(), rows,
                     tiles.scale_rows(sums, Vals(tiles.own_rows(), a.number(a.scale))));
  });
}

void emit_by_keys(AttentionBlock a, AttentionGradOp op, const TileNeeds& needs, const Workspace& workspace) {
  const Tiles& tiles = a.tiles();
  const Tiles::Stream queries = rounded_stream(a, needs.streams[0], a.by_query(a.queries, a.scale));
  const Tiles::Stream d_outputs = rounded_stream(a, needs.streams[1], a.by_query(op.getDOutput()));
  a.for_each_task(Rows::keys, [&](const Range& rows) {
    const SharedTile keys = tiles.hold(rows, queries.tile, a.by_key(a.keys));
    const SharedTile values = tiles.hold(rows, d_outputs.tile, a.by_key(a.values));
    const Fragment zeros = {tiles.zero_sums(queries.tile), tiles.zero_sums(d_outputs.tile)};
    const auto add_tile = [&](const Range& tile, const Vals& so_far) {
      SmallVector<Summary> summaries;
      for (int64_t j = 0; j < tiles.own_columns(); ++j) {
        const Index query = clamp_position(a.kernel, tile.first + tiles.column(j), tile.last());
        summaries.push_back(Summary::load(a.kernel.buffer(workspace), a.slot_of(query)));
      }
      Fragment slopes;
      Fragment scores = a.scores(tiles.dots(keys, queries.tile), Rows::keys, rows, tile, &slopes);
      Fragment gradients = tiles.dots(values, d_outputs.tile);
      for (int64_t i = 0; i < tiles.own_rows(); ++i) {
        for (const auto [score, gradient, slope, summary] :
             llvm::zip_equal(scores[i], gradients[i], slopes[i], summaries)) {
          score = summary.weight(tiles, score);
          gradient = score_gradient(score, gradient, summary.alignment, slope);
        }
      }
      const Fragment sums = shaped_like(zeros, so_far);
      return flattened({tiles.add_weighted(sums[0], gradients, queries.tile, tile.count),
                        tiles.add_weighted(sums[1], scores, d_outputs.tile, tile.count)});
    };
    const Vals own =
        tiles.fold_columns(a.queries_that_see(rows), {queries, d_outputs}, flattened(zeros), add_tile);
    const Fragment sums = shaped_like(zeros, tiles.across_warps(own, std::plus<>()));
    a.store_by_key(op.getDKeys(), rows, sums[0]);
    a.store_by_key(op.getDValues(), rows, sums[1]);
  });
}

} // namespace

void emit_attention_grad(Launches& launches, AttentionGradOp op) {
  const AttentionGeometry a = AttentionGeometry::of(op);
  const int64_t groups = a.group_count().max();
  const int64_t queries = queries_in_group(a).max();
  const int64_t keys = a.key_count.max();
  const Workspace summaries = launches.workspace(a.dtype, groups * queries * Summary::size);
  const DType kept_as = op.getCompute() == Compute::bf16 ? DType::bf16 : a.dtype;
  const auto add = [&](auto emit, int64_t rows, int64_t columns, bool sums_both) {
    const TileNeeds needs{a.dtype,
                          groups,
                          rows,
                          columns,
                          {{kept_as, a.key_width, true, true}, {kept_as, a.value_width, true, sums_both}},
                          a.may_round};
    const TileShape shape = TileShape::choose(needs);
    launches.add(shape.threads(), [&](Kernel& kernel) { emit({kernel, a, shape}, op, needs, summaries); });
  };
  add(emit_by_queries, queries, keys, false);
  add(emit_by_keys, keys, queries, true);
}

} // namespace fhc::cuda
