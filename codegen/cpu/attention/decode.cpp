// Split-KV attention for one token (flash decoding). A group has too few queries to fill the lanes, and a
// model too few groups to occupy the threads. So the keys are split at fixed distances, each split gets a
// softmax of its own, and a second phase merges the splits in order. 2 groups on 1,000 keys make 2 x 16
// tasks.
#include "codegen/common/maths.h"
#include "codegen/common/numerics.h"
#include "codegen/cpu/attention/attention.h"
#include "codegen/cpu/microkernels/lanes.h"

namespace fhc::cpu {
namespace {

constexpr int64_t split_keys = 64;

/// The tile for weights times values has as many heads as fit, in equal shares, and as many vectors of a
/// value as the registers then hold.
Microkernel mixing_tile(const Attention& a) {
  const int64_t accumulators = a.kernel.target.accumulators();
  const int64_t rows = llvm::divideCeilSigned(a.heads, llvm::divideCeilSigned(a.heads, accumulators));
  const int64_t per_value = llvm::divideCeilSigned(a.value_width, a.lanes);
  int64_t vectors = std::min({accumulators / rows, per_value, accumulators / 3});
  while (per_value % vectors != 0) --vectors;
  return {rows, vectors, a.lanes};
}

class Decode {
public:
  Decode(const Attention& attention, Value result)
      : a_(attention), result_(result), code_(attention.kernel.code), indices_(attention.kernel.indices),
        tile_(mixing_tile(a_)), padded_heads_(round_up(a_.heads, tile_.rows)),
        key_stride_(round_up(a_.key_width, a_.lanes)), value_stride_(round_up(a_.value_width, a_.lanes)),
        queries_(a_.kernel.scratch(a_.dtype, a_.heads * key_stride_)),
        rows_(a_.kernel.scratch(a_.dtype, split_keys * std::max(key_stride_, value_stride_))),
        weights_(a_.kernel.scratch(a_.dtype, padded_heads_ * split_keys)) {
    const int64_t slots =
        a_.group_count().max() * llvm::divideCeilSigned(a_.key_count.max(), split_keys) * padded_heads_;
    results_ = a_.kernel.workspace(a_.dtype, slots * value_stride_);
    maxima_ = a_.kernel.workspace(a_.dtype, slots);
    totals_ = a_.kernel.workspace(a_.dtype, slots);
  }

  void emit() {
    const Index first_visible = a_.first_visible(indices_.of(a_.key_count - 1));
    const Index visible = indices_.of(indices_.value(indices_.of(a_.key_count) - first_visible));
    const Index splits = ceil_div(visible, split_keys);
    const Index groups = indices_.of(a_.group_count());

    a_.kernel.for_each_task(groups * splits, [&](const Index& task) {
      const Attention::Group group = a_.group(task / splits);
      const Index offset = task % splits * split_keys;
      const Index count = min(visible - offset, split_keys);
      a_.pack(a_.keys, group, first_visible + offset, count, rows_, key_stride_);
      indices_.for_each(a_.heads,
                        [&](const Index& head) { score(group, head, first_visible + offset, count); });
      weigh(count, task * padded_heads_);
      mix(group, first_visible + offset, count, task * padded_heads_);
    });
    a_.kernel.barrier();
    a_.kernel.for_each_task(groups, [&](const Index& group) {
      indices_.for_each(a_.heads, [&](const Index& head) {
        merge(a_.group(group), head, (group * splits * padded_heads_) + head, splits);
      });
    });
  }

private:
  void score(const Attention::Group& group, const Index& head, const Index& first_key, const Index& count) {
    indices_.for_each_vector(a_.key_width, a_.lanes, [&](const Index& d, const Lanes& lanes) {
      const Val query = a_.kernel.elements.at(a_.queries, a_.of_head(group, 0, head, d), lanes) * a_.scale;
      queries_.store((head * key_stride_) + d, lanes.mask ? select(lanes.mask, query, 0) : query, {a_.lanes});
    });
    indices_.for_each(count, a_.lanes, [&](const Index& key) {
      const Vals products = a_.fold_head(
          key_stride_, Vals(a_.lanes, a_.filled(0)), [&](const Index& d, const Lanes&, Vals sums) {
            const Val query = queries_.load((head * key_stride_) + d, {a_.lanes});
            for (int64_t i = 0; i < a_.lanes; ++i)
              sums[i] = mul_add(query, rows_.load(((key + i) * key_stride_) + d, {a_.lanes}), sums[i]);
            return sums;
          });
      const Val exists = indices_.first_lanes(count - key, a_.lanes).mask;
      Val scores = sum_each(products);
      if (a_.changes_scores())
        scores =
            a_.score_of(scores, group, 0, head, (first_key + key).along_lanes(a_.lanes), {a_.lanes, exists})
                .value;
      weights_.store_vector((head * split_keys) + key, select(exists, scores, minus_infinity));
    });
  }

  /// Turns scores into softmax weights. It makes two passes over the heads, so that no exponential waits for
  /// the maximum just before it.
  void weigh(const Index& count, const Index& first_slot) {
    const auto fold_scores = [&](const Index& head, double start,
                                 function_ref<Val(Val, Val, const Index&)> step) {
      return indices_.fold(count, a_.lanes, {a_.filled(start)}, [&](const Index& key, const Vals& so_far) {
        const Index place = (head * split_keys) + key;
        return Vals{step(so_far[0], weights_.load_vector(place, a_.lanes), place)};
      })[0];
    };
    indices_.for_each(a_.heads, [&](const Index& head) {
      const Val best = fold_scores(head, minus_infinity, [](Val so_far, Val scores, const Index&) {
        return quick_max(scores, so_far);
      });
      maxima_.store(first_slot + head, fold_lanes(best, quick_max));
    });
    indices_.for_each(a_.heads, [&](const Index& head) {
      const Val shift = softmax_shift(maxima_.load(first_slot + head));
      const Val totals = fold_scores(head, 0, [&](Val total, Val scores, const Index& place) {
        const Val weights = maths::exp(scores - shift);
        weights_.store_vector(place, weights);
        return total + weights;
      });
      totals_.store(first_slot + head, fold_lanes(totals, [](Val x, Val y) { return x + y; }));
    });
  }

  void mix(const Attention::Group& group, const Index& first_key, const Index& count,
           const Index& first_slot) {
    // If one tile holds all heads, each value is read once, and packing it would only add a store and a load.
    const bool is_packed = a_.heads > tile_.rows || a_.value_width != value_stride_;
    if (is_packed) a_.pack(a_.values, group, first_key, count, rows_, value_stride_);
    indices_.for_each(a_.heads, tile_.rows, [&](const Index& head) {
      indices_.for_each(value_stride_, tile_.columns(), [&](const Index& e) {
        const auto scalar = [&](int64_t row, const Index& key) {
          return weights_.load(((head + row) * split_keys) + key);
        };
        const auto vector = [&](const Index& key, int64_t within) {
          if (is_packed) return rows_.load_vector((key * value_stride_) + e + within, a_.lanes);
          const Coordinates place =
              Attention::of_key(group, first_key + key, (e + within).along_lanes(a_.lanes));
          return a_.kernel.elements.at(a_.values, place, {a_.lanes}).spread(a_.lanes);
        };
        Microkernel::Factors factors{scalar, vector};
        if (a_.changes_scores()) factors.accumulate = add_if_weighted;
        const Vals sums = tile_.multiply(indices_, count, tile_.zeros(code_, a_.dtype), factors);
        tile_.store(sums, results_, ((first_slot + head) * value_stride_) + e, value_stride_);
      });
    });
  }

  void merge(const Attention::Group& group, const Index& head, const Index& first_slot, const Index& splits) {
    const auto fold_splits = [&](Val start, function_ref<Val(Val, const Index&)> step) {
      return indices_.fold(splits, 1, {start}, [&](const Index& split, const Vals& so_far) {
        return Vals{step(so_far[0], first_slot + (split * padded_heads_))};
      })[0];
    };
    const Val shift = softmax_shift(fold_splits(a_.number(minus_infinity), [&](Val best, const Index& slot) {
      return quick_max(maxima_.load(slot), best);
    }));
    // Each split's maximum gives way to the factor that brings it to the common one.
    const Val all_weights = fold_splits(a_.number(0), [&](Val total, const Index& slot) {
      const Val decay = maths::exp(maxima_.load(slot) - shift);
      maxima_.store(slot, decay);
      return mul_add(decay, totals_.load(slot), total);
    });
    const Val factor = a_.normaliser(shift, all_weights, group, head);
    indices_.for_each_vector(a_.value_width, a_.lanes, [&](const Index& e, const Lanes& lanes) {
      const Val sum = fold_splits(a_.filled(0), [&](Val so_far, const Index& slot) {
        return mul_add(maxima_.load(slot), results_.load((slot * value_stride_) + e, {a_.lanes}), so_far);
      });
      a_.kernel.store(result_, a_.of_head(group, 0, head, e), sum * factor, lanes);
    });
  }

  const Attention& a_;
  Value result_;
  Builder& code_;
  IndexBuilder& indices_;
  Microkernel tile_;
  int64_t padded_heads_;
  int64_t key_stride_;
  int64_t value_stride_;
  Buffer queries_; // [head, d]
  Buffer rows_;    // [key, d], then [key, e]
  Buffer weights_; // [head, key]
  // For each slot, which is a group, a split and a head:
  Buffer results_; // [slot, e]
  Buffer maxima_;
  Buffer totals_;
};

} // namespace

void emit_decode(const Attention& attention, Value result) { Decode(attention, result).emit(); }

} // namespace fhc::cpu
