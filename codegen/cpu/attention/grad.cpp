// The backward pass of flash attention, which stores no score matrix either. With the weights P, computed
// again for one block of queries at a time:
//
//   dV = P^T dO      dS = P * (dO V^T - the sum of dO * O)      dQ = scale dS K      dK = scale dS^T Q
//
// If the scores have a modifier, dS is also multiplied by its slope.
//
// A task is a whole group, so that the sums for its keys and values have one writer and one order.
#include "codegen/common/maths.h"
#include "codegen/cpu/attention/query_block.h"

namespace fhc::cpu {
namespace {

class AttentionGrad {
public:
  AttentionGrad(Kernel& kernel, AttentionGradOp op)
      : op_(op), a_(kernel, op), indices_(kernel.indices), block_(a_), keys_(for_each_key(a_.key_width)),
        values_(for_each_key(a_.value_width)), weights_(for_each_key(block_.size()).buffer),
        tile_maxima_(block_.rows((a_.key_count.max() / block_.tile_keys()) + 1, block_.size())),
        queries_(block_.rows(block_.size(), a_.key_width)),
        d_outputs_(block_.rows(block_.size(), a_.value_width)), d_keys_(for_each_key(a_.key_width)),
        d_values_(for_each_key(a_.value_width)), d_outputs_transposed_(block_.per_element(a_.value_width)),
        d_queries_(block_.per_element(a_.key_width)), d_scores_(block_.per_key()),
        alignments_(kernel.scratch(a_.dtype, block_.size())) {
    if (a_.modifier.block != nullptr) slopes_ = for_each_key(block_.size()).buffer;
  }

  void emit() {
    const Index key_count = indices_.of(a_.key_count);
    a_.kernel.for_each_task(indices_.of(a_.group_count()), [&](const Index& task) {
      const Attention::Group group = a_.group(task);
      for (const Rows& sums : {d_keys_, d_values_})
        indices_.for_each(key_count * sums.stride, a_.lanes,
                          [&](const Index& i) { sums.buffer.store_vector(i, a_.filled(0)); });
      const Val has_non_finite = a_.pack(a_.keys, group, 0, key_count, keys_.buffer, keys_.stride);
      a_.pack(a_.values, group, 0, key_count, values_.buffer, values_.stride);
      indices_.for_each(block_.block_count(),
                        [&](const Index& number) { emit_block(group, number, has_non_finite); });
      store(d_keys_, group, op_.getDKeys());
      store(d_values_, group, op_.getDValues());
    });
  }

private:
  Rows for_each_key(int64_t width) const {
    return block_.rows(a_.key_count.max() + std::max(block_.tile().rows, a_.lanes), width);
  }

  /// Makes the block work on this tile's keys and weights. Returns the place of its maxima.
  Buffer move_to(const KeyTile& keys) {
    block_.keys = keys_.from(keys.first);
    block_.scores = weights_.from(keys.first * block_.size(), a_.dtype);
    if (slopes_) block_.slopes = slopes_->from(keys.first * block_.size(), a_.dtype);
    return tile_maxima_.from(keys.first / block_.tile_keys()).buffer;
  }

  void emit_block(const Attention::Group& group, const Index& number, Val has_non_finite) {
    block_.move_to(group, number);
    block_.begin();
    block_.transpose_in(op_.getDOutput(), 1, d_outputs_transposed_);
    block_.clear(d_queries_, a_.key_width);
    indices_.for_each(block_.count(), [&](const Index& query) { pack_query(query); });

    const auto for_each_seen_tile = [&](function_ref<void(const KeyTile&, Val)> body) {
      block_.for_each_key_tile(number, 1, [&](const KeyTile& keys) {
        block_.unless_masked(keys, [&](Val hides_some) { body(keys, hides_some); });
      });
    };
    for_each_seen_tile([&](const KeyTile& keys, Val hides_some) {
      const Buffer maxima = move_to(keys);
      block_.score(keys, hides_some);
      block_.update_softmax(keys);
      const Microkernel row{1, block_.tile().vectors, a_.lanes};
      row.store(row.load(block_.tile_maxima, 0, 0), maxima, 0, 0);
    });
    for_each_seen_tile([&](const KeyTile& keys, Val) {
      const Buffer maxima = move_to(keys);
      block_.multiply_rows(values_.from(keys.first), keys.count, d_outputs_transposed_, d_scores_);
      differentiate_softmax(keys, maxima);
      block_.add_weighted_rows(block_.keys, keys.count, has_non_finite, d_scores_, d_queries_,
                               /*merges=*/false);
      add_over_queries(keys, d_scores_, queries_, d_keys_);
      add_over_queries(keys, block_.scores, d_outputs_, d_values_);
    });
    block_.transpose_out(d_queries_, [&](const Index&) { return a_.number(a_.scale); }, op_.getDQueries());
  }

  void pack_query(const Index& query) {
    const auto at = [&](Value tensor, const Index& e, const Lanes& lanes) {
      return a_.kernel.elements.at(tensor, block_.coordinates(query, e), lanes);
    };
    indices_.for_each_vector(a_.key_width, a_.lanes, [&](const Index& d, const Lanes& lanes) {
      queries_.buffer.store((query * queries_.stride) + d, at(a_.queries, d, lanes) * a_.scale, {a_.lanes});
    });
    const Vals products = indices_.fold_vectors(
        a_.value_width, a_.lanes, {a_.filled(0)},
        [&](const Index& e, const Lanes& lanes, const Vals& so_far) {
          const Val gradient = at(op_.getDOutput(), e, lanes);
          d_outputs_.buffer.store((query * d_outputs_.stride) + e, gradient, {a_.lanes});
          const Val sum = mul_add(gradient, at(op_.getOutput(), e, lanes), so_far[0]);
          return Vals{lanes.mask ? select(lanes.mask, sum, so_far[0]) : sum};
        });
    alignments_.store(query, fold_lanes(products[0], [](Val x, Val y) { return x + y; }));
  }

  /// Leaves P in the scores and dS in its own place, both with zeros up to a whole microkernel tile.
  void differentiate_softmax(const KeyTile& keys, const Buffer& tile_maxima) {
    const int64_t rows = block_.tile().rows;
    indices_.for_each(block_.size(), a_.lanes, [&](const Index& lane) {
      const Val shift = softmax_shift(block_.maxima.load_vector(lane, a_.lanes));
      const Val factor = maths::exp(tile_maxima.load_vector(lane, a_.lanes) - shift) *
                         block_.normaliser(lane.along_lanes(a_.lanes), {a_.lanes});
      const Val alignment = alignments_.load_vector(lane, a_.lanes);
      indices_.for_each(ceil_div(keys.count, rows) * rows, [&](const Index& key) {
        const Index place = (key * block_.size()) + lane;
        const Val weights = select(indices_.value(key) < indices_.value(keys.count),
                                   block_.scores.load_vector(place, a_.lanes) * factor, 0);
        block_.scores.store_vector(place, weights);
        const Val slope = slopes_ ? block_.slopes->load_vector(place, a_.lanes) : Val();
        d_scores_.store_vector(
            place, score_gradient(weights, d_scores_.load_vector(place, a_.lanes), alignment, slope));
      });
    });
  }

  /// sums[key, e] += the sum over queries of weights[key, query] * rows[query, e]
  void add_over_queries(const KeyTile& keys, const Buffer& weights, const Rows& rows, const Rows& sums) {
    Microkernel tile = block_.tile();
    while (llvm::divideCeilSigned(rows.width, a_.lanes) % tile.vectors != 0) --tile.vectors;
    indices_.for_each(keys.count, tile.rows, [&](const Index& key) {
      indices_.for_each(rows.width, tile.columns(), [&](const Index& e) {
        const auto scalar = [&](int64_t row, const Index& query) {
          return weights.load(((key + row) * block_.size()) + query);
        };
        const auto vector = [&](const Index& query, int64_t within) {
          return rows.buffer.load_vector((query * rows.stride) + e + within, a_.lanes);
        };
        const Index place = ((keys.first + key) * sums.stride) + e;
        const auto multiply = [&](const Vals& start) {
          return tile.multiply(indices_, block_.count(), start, {scalar, vector});
        };
        if (a_.tokens.max() > max_plain_depth)
          tile.add(multiply(tile.zeros(a_.kernel.code, a_.dtype)), sums.buffer, place, sums.stride);
        else
          tile.store(multiply(tile.load(sums.buffer, place, sums.stride)), sums.buffer, place, sums.stride);
      });
    });
  }

  void store(const Rows& sums, const Attention::Group& group, Value result) {
    indices_.for_each(indices_.of(a_.key_count), [&](const Index& key) {
      indices_.for_each_vector(sums.width, a_.lanes, [&](const Index& e, const Lanes& lanes) {
        a_.kernel.store(result, Attention::of_key(group, key, e),
                        sums.buffer.load((key * sums.stride) + e, lanes), lanes);
      });
    });
  }

  AttentionGradOp op_;
  Attention a_;
  IndexBuilder& indices_;
  QueryBlock block_;
  Rows keys_;
  Rows values_;
  Buffer weights_; // [key, query], each tile's against its own maxima
  Rows tile_maxima_;
  Rows queries_;
  Rows d_outputs_;
  Rows d_keys_;
  Rows d_values_;
  Buffer d_outputs_transposed_;
  Buffer d_queries_;
  Buffer d_scores_;
  Buffer alignments_;            // [query], the sum of dO * O
  std::optional<Buffer> slopes_; // [key, query], of the modifier
};

} // namespace

void emit_attention_grad(Kernel& kernel, AttentionGradOp op) { AttentionGrad(kernel, op).emit(); }

} // namespace fhc::cpu
