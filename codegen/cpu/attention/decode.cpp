// Split-KV attention for one token (flash decoding). A group has too few queries to fill the lanes, and a
// model too few groups to occupy the threads. So each tile of keys is a split with a
// softmax of its own, and a second phase merges the splits in order. With AVX-512, 2 groups on 1,000 keys
// make 2 x 16 tasks. The keys are transposed, so that a lane adds one key's products in the order of
// attention.h.
#include "codegen/common/maths.h"
#include "codegen/common/numerics.h"
#include "codegen/cpu/attention/attention.h"
#include "codegen/cpu/microkernels/lanes.h"
#include "compiler/analysis/operands.h"

namespace fhc::cpu {
namespace {

/// A microkernel's tile has as many heads as fit, in equal shares, and as many vectors of a row of this width
/// as the registers then hold.
Microkernel tile_over_heads(const Attention& a, int64_t width) {
  const int64_t accumulators = a.kernel.target.accumulators();
  const int64_t rows = llvm::divideCeilSigned(a.heads, llvm::divideCeilSigned(a.heads, accumulators));
  const int64_t in_row = llvm::divideCeilSigned(width, a.lanes);
  int64_t vectors = std::min({accumulators / rows, in_row, accumulators / 3});
  while (in_row % vectors != 0) --vectors;
  return {rows, vectors, a.lanes};
}

class Decode {
public:
  Decode(const Attention& attention, Value result)
      : a_(attention), result_(result), code_(attention.kernel.code), indices_(attention.kernel.indices),
        tile_(tile_over_heads(a_, a_.value_width)), padded_heads_(round_up(a_.heads, tile_.rows)),
        key_stride_(round_up(a_.key_width, a_.lanes)), value_stride_(round_up(a_.value_width, a_.lanes)),
        queries_(a_.kernel.scratch(a_.dtype, padded_heads_ * key_stride_)),
        channels_(a_.kernel.scratch(a_.dtype, key_stride_ * a_.tile_keys)),
        rows_(a_.kernel.scratch(a_.dtype, a_.tile_keys * std::max(key_stride_, value_stride_))),
        weights_(a_.kernel.scratch(a_.dtype, padded_heads_ * a_.tile_keys)) {
    // A Dim's arithmetic is checked for overflow.
    const Dim splits = (a_.key_count.max() / a_.tile_keys) + 2;
    const int64_t slots = (splits * a_.group_count().max() * padded_heads_).value();
    results_ = a_.kernel.workspace(a_.dtype, (Dim(slots) * value_stride_).value());
    maxima_ = a_.kernel.workspace(a_.dtype, slots);
    totals_ = a_.kernel.workspace(a_.dtype, slots);
  }

  void emit() {
    const Index end = indices_.of(a_.key_count);
    const Attention::KeyTiles splits = a_.key_tiles(a_.first_visible(end - 1), end);
    const Index groups = indices_.of(a_.group_count());

    a_.kernel.for_each_task(groups * splits.count, [&](const Index& task) {
      const Attention::Group group = a_.group(task / splits.count);
      const KeyTile keys = splits[task % splits.count];
      pack_queries(group);
      pack_keys(group, keys);
      score(group, keys);
      weigh(keys.count, task * padded_heads_);
      mix(group, keys.first, keys.count, task * padded_heads_);
    });
    a_.kernel.barrier();
    a_.kernel.for_each_task(groups, [&](const Index& group) {
      merge(a_.group(group), group * splits.count * padded_heads_, splits.count);
    });
  }

private:
  void pack_queries(const Attention::Group& group) {
    indices_.for_each(a_.heads, [&](const Index& head) {
      indices_.for_each_vector(a_.key_width, a_.lanes, [&](const Index& d, const Lanes& lanes) {
        const Val query = a_.kernel.elements.at(a_.queries, a_.of_head(group, 0, head, d), lanes);
        queries_.store((head * key_stride_) + d, query * a_.scale, {a_.lanes});
      });
    });
  }

  /// Prefetches one channel of as many keys as a vector has lanes. The transposes read no new memory, so
  /// these arrive meanwhile.
  void prefetch(Value tensor, const Attention::Group& group, const Index& first_key, const Index& channel) {
    const OperandStorage storage = storage_of(tensor);
    const Value stored = storage.codes ? storage_of(storage.codes).buffer : storage.buffer;
    if (!llvm::isa_and_present<mlir::BlockArgument>(stored) || storage.is_packed() || storage.experts) return;
    const int64_t in_line = cache_line_bytes / byte_width(type_of(stored).dtype);
    code_.when(eq(indices_.value(channel % in_line), 0), [&] {
      // This emitter only follows the views down to an address, and its results are not used.
      Elements addresses(indices_, 1);
      const auto nothing = [&](Value x) { return code_.constant(register_type(code_, type_of(x).dtype), 0); };
      if (storage.scales)
        addresses.bind(storage.scales,
                       [&](const Coordinates&, const Lanes&) { return nothing(storage.scales); });
      addresses.bind(stored, [&](const Coordinates& at, const Lanes&) {
        a_.kernel.argument(stored).prefetch(indices_.flatten(at, shape_of(stored)), Buffer::Cache::second);
        return nothing(stored);
      });
      indices_.for_each(a_.lanes, [&](const Index& key) {
        addresses.at(tensor, Attention::of_key(group, first_key + key, channel));
      });
    });
  }

  void pack_keys(const Attention::Group& group, const KeyTile& keys) {
    const Microkernel square{a_.lanes, 1, a_.lanes};
    indices_.for_each(keys.count, a_.lanes, [&](const Index& key) {
      a_.pack(a_.keys, group, keys.first + key, min(keys.count - key, a_.lanes), rows_, key_stride_);
      indices_.for_each(key_stride_, a_.lanes, [&](const Index& d) {
        prefetch(a_.values, group, keys.first + key, d);
        prefetch(a_.keys, group, keys.first + key + a_.tile_keys, d);
        square.store(transposed(square.load(rows_, d, key_stride_)), channels_, (d * a_.tile_keys) + key,
                     a_.tile_keys);
      });
    });
  }

  void score(const Attention::Group& group, const KeyTile& keys) {
    const Microkernel tile = tile_over_heads(a_, a_.tile_keys);
    indices_.for_each(a_.heads, tile.rows, [&](const Index& head) {
      indices_.for_each(keys.count, tile.columns(), [&](const Index& key) {
        const auto scalar = [&](int64_t row, const Index& d) {
          return queries_.load(((head + row) * key_stride_) + d);
        };
        const auto vector = [&](const Index& d, int64_t within) {
          return channels_.load_vector((d * a_.tile_keys) + key + within, a_.lanes);
        };
        const Vals sums =
            tile.multiply(indices_, a_.key_width, tile.zeros(code_, a_.dtype), {scalar, vector});
        tile.store(sums, weights_, (head * a_.tile_keys) + key, a_.tile_keys);
      });
    });
    indices_.for_each(a_.heads, [&](const Index& head) {
      indices_.for_each(keys.count, a_.lanes, [&](const Index& key) {
        const Val exists = indices_.first_lanes(keys.count - key, a_.lanes).mask;
        const Index lanes = (keys.first + key).along_lanes(a_.lanes);
        Val scores = opaque(weights_.load_vector((head * a_.tile_keys) + key, a_.lanes));
        if (a_.changes_scores())
          scores = a_.score_of(scores, group, 0, head, lanes, {a_.lanes, exists}).value;
        weights_.store_vector((head * a_.tile_keys) + key, select(exists, scores, minus_infinity));
      });
    });
  }

  /// Turns scores into softmax weights. It makes two passes over the heads, so that no exponential waits for
  /// the maximum just before it.
  void weigh(const Index& count, const Index& first_slot) {
    const auto fold_scores = [&](const Index& head, double start,
                                 function_ref<Val(Val, Val, const Index&)> step) {
      return indices_.fold(count, a_.lanes, {a_.filled(start)}, [&](const Index& key, const Vals& so_far) {
        const Index place = (head * a_.tile_keys) + key;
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
          return weights_.load(((head + row) * a_.tile_keys) + key);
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

  void merge(const Attention::Group& group, const Index& first_slot, const Index& splits) {
    const auto slot_of = [&](const Index& split, const Index& head) {
      return first_slot + (split * padded_heads_) + head;
    };
    // With one head in each lane, this overwrites each split's maximum and total with its decay and its gain.
    const Buffer factors = a_.kernel.scratch(a_.dtype, a_.heads);
    indices_.for_each_vector(a_.heads, a_.lanes, [&](const Index& heads, const Lanes& lanes) {
      const auto add_split = [&](const Index& split, const Vals& so_far) {
        const Index slots = slot_of(split, heads);
        const Merge step = Merge::of(so_far[0], maxima_.load(slots, lanes));
        const Val total = step(so_far[1], totals_.load(slots, lanes));
        maxima_.store(slots, step.decay, lanes);
        totals_.store(slots, step.gain, lanes);
        return Vals{step.maximum, total};
      };
      const Vals all = indices_.fold(splits, 1, {a_.filled(minus_infinity), a_.filled(0)}, add_split);
      factors.store(heads, a_.normaliser(all[0], all[1], group, heads, lanes), lanes);
    });

    indices_.for_each(a_.heads, [&](const Index& head) {
      indices_.for_each_vector(a_.value_width, a_.lanes, [&](const Index& e, const Lanes& lanes) {
        const Val sum = indices_.fold(splits, 1, {a_.filled(0)}, [&](const Index& split, const Vals& so_far) {
          const Index slot = slot_of(split, head);
          const Merge step{{}, maxima_.load(slot), totals_.load(slot)};
          const Val of_split = results_.load((slot * value_stride_) + e, {a_.lanes});
          return Vals{a_.changes_scores() ? step.carefully(so_far[0], of_split) : step(so_far[0], of_split)};
        })[0];
        a_.kernel.store(result_, a_.of_head(group, 0, head, e), sum * factors.load(head), lanes);
      });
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
  Buffer queries_;  // [head, d]
  Buffer channels_; // [d, key]
  Buffer rows_;     // [key, d], then [key, e]
  Buffer weights_;  // [head, key]
  // For each slot, which is a group, a split and a head:
  Buffer results_; // [slot, e]
  Buffer maxima_;
  Buffer totals_;
};

} // namespace

void emit_decode(const Attention& attention, Value result) { Decode(attention, result).emit(); }

} // namespace fhc::cpu
