// Attention for many tokens. A task holds a block of queries of one group, one query in each lane, and
// keeps everything transposed: scores are [key, query] and results [e, query]. Then both products take
// their keys and values as scalars, just as those lie in memory, and the softmax never crosses lanes.
#include "codegen/common/maths.h"
#include "codegen/common/numerics.h"
#include "codegen/cpu/attention.h"

namespace fhc::cpu {
namespace {

/// Three vectors load less for each product than two, but with 16 registers they leave none to spare.
RegisterTile product_tile(const Attention& attention) {
  const int64_t vectors = attention.kernel.target.vector_registers > 16 ? 3 : 2;
  return {attention.kernel.target.accumulators() / vectors, vectors, attention.lanes};
}

class Blocks {
public:
  explicit Blocks(const Attention& attention)
      : a_(attention), code_(attention.kernel.code), indices_(attention.kernel.indices),
        tile_(product_tile(attention)), tile_keys_(8 * tile_.rows), block_(tile_.columns()),
        key_stride_(round_up(a_.key_width, a_.lanes)),
        value_stride_(round_up(round_up(a_.value_width, tile_.rows), a_.lanes)),
        queries_(scratch(a_.key_width * block_)), keys_(scratch(tile_keys_ * key_stride_)),
        values_(scratch(tile_keys_ * value_stride_)), scores_(scratch(tile_keys_ * block_)),
        results_(scratch(value_stride_ * block_)), maxima_(scratch(block_)), totals_(scratch(block_)),
        decays_(scratch(block_)), positions_(attention.kernel.scratch(DType::i32, block_)) {}

  void emit() {
    const Index query_count = indices_.of(a_.tokens * a_.heads);
    const Index blocks = ceil_div(query_count, block_);
    a_.kernel.for_each_task(indices_.of(a_.group_count()) * blocks, [&](const Index& task) {
      group_ = a_.group(task / blocks);
      first_ = task % blocks * block_;
      count_ = min(query_count - first_, block_);
      begin();

      // Tiles that no query of the block sees are never visited.
      const Index first_key = a_.first_visible(position_of(0));
      const Index end = a_.op.getCausal() ? indices_.of(max(indices_.value(position_of(count_ - 1) + 1), 0))
                                          : indices_.of(a_.keys);
      const Index visible = indices_.of(indices_.value(end - first_key));
      indices_.for_each(visible, tile_keys_, [&](const Index& offset) {
        const Index key = first_key + offset;
        const Index count = min(visible - offset, tile_keys_);
        score(key, count);
        hide(key, count);
        weigh(count);
        mix(key, count);
      });
      finish();
    });
  }

private:
  Buffer scratch(int64_t count) const { return a_.kernel.scratch(a_.dtype, count); }
  Val filled(double number) const {
    return code_.constant(register_type(code_, a_.dtype), number).spread(a_.lanes);
  }

  Index token_of(const Index& query) const { return (first_ + query) / a_.heads; }
  Index head_of(const Index& query) const { return (first_ + query) % a_.heads; }
  /// Among the keys; negative if there are fewer keys than tokens.
  Index position_of(const Index& query) const { return token_of(query) + indices_.of(a_.keys - a_.tokens); }

  void begin() {
    // Spare lanes repeat the last query.
    indices_.for_each(block_, [&](const Index& lane) {
      const Index query = min(lane, count_ - 1);
      positions_.store(lane, convert(indices_.value(position_of(query)), DType::i64, DType::i32));
      indices_.for_each_vector(a_.key_width, a_.lanes, [&](const Index& d, const Lanes& lanes) {
        queries_.store((d * block_) + lane, a_.query(group_, token_of(query), head_of(query), d, lanes),
                       lanes);
      });
    });
    indices_.for_each(value_stride_ * block_, a_.lanes,
                      [&](const Index& i) { results_.store_vector(i, filled(0)); });
    for (int64_t lane = 0; lane < block_; lane += a_.lanes) {
      maxima_.store_vector(lane, filled(minus_infinity));
      totals_.store_vector(lane, filled(0));
    }
  }

  void score(const Index& first_key, const Index& count) {
    a_.stage(a_.op.getKeys(), group_, first_key, count, keys_, key_stride_);
    indices_.for_each(count, tile_.rows, [&](const Index& key) {
      const auto scalar = [&](int64_t row, const Index& d) {
        return keys_.load(((key + row) * key_stride_) + d);
      };
      const auto vector = [&](const Index& d, int64_t lane) {
        return queries_.load_vector((d * block_) + lane, a_.lanes);
      };
      const Vals sums =
          tile_.multiply(indices_, a_.key_width, tile_.zeros(code_, a_.dtype), {scalar, vector});
      tile_.store(sums, scores_, key * block_, block_);
    });
  }

  void hide(const Index& first_key, const Index& count) {
    if (a_.op.getMask())
      indices_.for_each(count_, [&](const Index& query) {
        indices_.for_each_vector(count, a_.lanes, [&](const Index& key, const Lanes& lanes) {
          const Index place = (key * block_) + query;
          const Val scores = scores_.load(place, lanes);
          scores_.store(place,
                        a_.masked(scores, group_, token_of(query), head_of(query), first_key + key, lanes),
                        lanes);
        });
      });
    if (!a_.op.getCausal()) return;

    const Val is_cut =
        (indices_.value(first_key + count - 1) > indices_.value(position_of(0))) |
        (indices_.value(first_key) < indices_.value(a_.first_visible(position_of(count_ - 1))));
    code_.when(is_cut, [&] {
      indices_.for_each(count, [&](const Index& key) {
        for (int64_t lane = 0; lane < block_; lane += a_.lanes) {
          const Val age = positions_.load_vector(lane, a_.lanes) -
                          convert(indices_.value(first_key + key), DType::i64, DType::i32);
          const int64_t window = std::min(a_.op.getWindow(), fh::rules::max_extent);
          const Val is_seen = window == 0 ? age >= 0 : (age >= 0) & (age < window);
          const Index place = (key * block_) + lane;
          scores_.store_vector(place, select(is_seen, scores_.load_vector(place, a_.lanes), minus_infinity));
        }
      });
    });
  }

  /// Turns scores into weights against the new maximum, and notes by how much the earlier sums decay.
  void weigh(const Index& count) {
    const RegisterTile row{1, tile_.vectors, a_.lanes};
    const Vals old_maxima = row.load(maxima_, 0, 0);
    const Vals maxima = indices_.fold(count, 1, old_maxima, [&](const Index& key, Vals so_far) {
      for (const auto [best, score] : llvm::zip(so_far, row.load(scores_, key * block_, 0)))
        best = quick_max(score, best);
      return so_far;
    });
    row.store(maxima, maxima_, 0, 0);

    Vals shifts;
    Vals totals = row.load(totals_, 0, 0);
    for (int64_t v = 0; v < tile_.vectors; ++v) {
      shifts.push_back(softmax_shift(maxima[v]));
      const Val decay = maths::exp(old_maxima[v] - shifts[v]);
      decays_.store_vector(v * a_.lanes, decay);
      totals[v] = totals[v] * decay;
    }
    totals = indices_.fold(count, 1, totals, [&](const Index& key, Vals so_far) {
      Vals weights = row.load(scores_, key * block_, 0);
      for (int64_t v = 0; v < tile_.vectors; ++v) {
        weights[v] = maths::exp(weights[v] - shifts[v]);
        so_far[v] = so_far[v] + weights[v];
      }
      row.store(weights, scores_, key * block_, 0);
      return so_far;
    });
    row.store(totals, totals_, 0, 0);
  }

  void mix(const Index& first_key, const Index& count) {
    const Val has_non_finite = a_.stage(a_.op.getValues(), group_, first_key, count, values_, value_stride_);
    const auto multiply = [&](decltype(RegisterTile::Factors::accumulate) accumulate) {
      indices_.for_each(a_.value_width, tile_.rows, [&](const Index& e) {
        Vals sums = tile_.load(results_, e * block_, block_);
        for (int64_t i = 0; i < std::ssize(sums); ++i)
          sums[i] = sums[i] * decays_.load_vector(i % tile_.vectors * a_.lanes, a_.lanes);
        const auto scalar = [&](int64_t row, const Index& key) {
          return values_.load((key * value_stride_) + e + row);
        };
        const auto vector = [&](const Index& key, int64_t lane) {
          return scores_.load_vector((key * block_) + lane, a_.lanes);
        };
        tile_.store(tile_.multiply(indices_, count, sums, {scalar, vector, accumulate}), results_, e * block_,
                    block_);
      });
      return Vals();
    };
    const auto carefully = [](Val value, Val weight, Val sum) { return add_if_weighted(weight, value, sum); };
    code_.branch(has_non_finite, [&] { return multiply(carefully); }, [&] { return multiply({}); });
  }

  void finish() {
    indices_.for_each(count_, [&](const Index& query) {
      const Val factor = reciprocal_or_zero(totals_.load(query));
      indices_.for_each_vector(a_.value_width, a_.lanes, [&](const Index& e, const Lanes& lanes) {
        a_.store_result(group_, token_of(query), head_of(query), e,
                        results_.load((e * block_) + query, lanes) * factor, lanes);
      });
    });
  }

  const Attention& a_;
  Builder& code_;
  IndexBuilder& indices_;
  RegisterTile tile_;
  int64_t tile_keys_;
  int64_t block_; // of queries
  int64_t key_stride_;
  int64_t value_stride_;
  Buffer queries_; // [d, query]
  Buffer keys_;    // [key, d]
  Buffer values_;  // [key, e]
  Buffer scores_;  // [key, query]
  Buffer results_; // [e, query]
  Buffer maxima_;  // [query], as are the rest
  Buffer totals_;
  Buffer decays_;
  Buffer positions_;

  // The task's queries, counted through the tokens and, within each, the group's heads.
  Attention::Group group_;
  Index first_;
  Index count_;
};

} // namespace

void emit_attention_blocks(const Attention& attention) { Blocks(attention).emit(); }

} // namespace fhc::cpu
