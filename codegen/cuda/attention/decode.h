// Decode attention: one warp's online softmax for a single token, on tensor cores.
//
// Sixteen keys at a time go from global memory straight into the first operand of `mma`, 16 bytes a lane.
// This permutes the channels, which does not change a dot product.
//
// The second operand has eight columns: two for each of four query heads of a GQA group. The two hold the
// high and the low term of a query or a weight. With an int8 cache they instead serve the two scales that one
// product covers, and the low terms take a second `mma`. Either way, lane 4 g + t ends with the results of
// head t: lane 6, for example, has the scores of head 2 with keys 1 and 9.
#pragma once

#include "codegen/cuda/attention/cache.h"
#include "codegen/cuda/attention/split_kv.h"

namespace fhc::cuda {

/// Describes how the channels of the keys, or of the values, are distributed over a warp's lanes.
struct DecodeOperand : Cached {
  /// `lanes_across` lanes share one key.
  DecodeOperand(Value tensor, int64_t lanes_across, bool may_round);

  bool has_bytes() const { return dtype() == DType::i8; }
  /// Gives the type in which `mma` multiplies.
  DType product_type() const { return has_bytes() ? DType::f16 : dtype(); }
  /// A chunk is the channels of one load by the whole warp.
  int64_t chunk_width() const { return run * lanes_across; }
  int64_t chunks() const { return llvm::divideCeilSigned(width(), chunk_width()); }
  Run run_in(int64_t chunk, const Index& lane_across) const {
    return {(lane_across * run) + (chunk * chunk_width()), ((chunk + 1) * chunk_width()) - run, run};
  }
  Vals in_chunk(ArrayRef<Val> all, int64_t chunk) const {
    return Vals(all.slice(chunk * all.size() / chunks(), all.size() / chunks()));
  }

  int64_t lanes_across;
  int64_t run;    ///< A lane has this many adjacent channels of a chunk.
  int64_t passes; ///< The terms of the second operand take this many `mma`.
};

/// A thread's warp and lane numbers, read anew through shuffles. LLVM then cannot hoist what depends on them
/// out of the loop over tasks, where it would hold registers throughout, and ptxas knows that a warp's lanes
/// agree on `warp`. The lane is 4 g + t, as in the fragments of `mma`.
struct ThreadIds {
  explicit ThreadIds(Kernel& kernel);

  Index warp;
  Index lane;
  Index g;
  Index t;
};

class DecodeWarp : private ThreadIds {
public:
  static constexpr int64_t heads = 4;
  static constexpr int64_t keys_at_once = 16;
  static constexpr int64_t lanes_on_a_key = 4;
  static constexpr int64_t lanes_on_a_value = 8;

  DecodeWarp(Kernel& kernel, const AttentionGeometry& geometry, const SplitKV::Task& task);

  /// The occupancy and the prefetching that a thread's registers allow.
  struct Budget {
    int64_t resident_blocks; ///< This is 0 if the heads are too wide for this kernel.
    bool values_lead;        ///< If set, values are prefetched one iteration ahead, as keys are.
  };
  static Budget budget(const AttentionGeometry& a);

  /// Attends over the task's keys, which the block's warps take round-robin. The sums that it returns are
  /// those of this lane's channels, in order.
  SplitKV::Partial attend() const;
  /// Gives the channel to which one of a lane's sums belongs.
  Index channel_of(const ThreadIds& ids, const Index& sum) const;

private:
  /// A query's words for each pass, and the factor that undoes their scaling.
  struct Query {
    Fragment passes;
    Val unit;
  };

  Query share_query() const;
  /// Loads the words of this lane's keys from `first` on, followed by the scales of keys g and g + 8.
  Fragment fetch(const DecodeOperand& operand, const Index& first) const;
  /// Computes the scores of keys g and g + 8.
  Vals scores(const Query& query, ArrayRef<Vals> keys, const Index& first) const;
  /// Builds the second operands of `mma` for each chunk and pass. Sets `unit` to the factor that undoes their
  /// scaling.
  SmallVector<Fragment, 2> weight_columns(Vals weights, ArrayRef<Vals> scales, Val& unit) const;
  static Fragment by_channel(const DecodeOperand& operand, ArrayRef<Vals> values);
  Vals add_values(Vals sums, const Vals& weights, ArrayRef<Vals> values) const;
  /// Does one step of the online softmax. `so_far` holds the maximum and the total, and then the sums.
  Fragment add_keys(const Query& query, const Index& first, const Fragment& so_far, ArrayRef<Vals> keys,
                    ArrayRef<Vals> values) const;
  Fragment terms_of(const DecodeOperand& operand, const Vals& words) const;

  Kernel& kernel_;
  Attention a_;
  const SplitKV::Task& task_;
  Attention::Group group_;
  DecodeOperand keys_;
  DecodeOperand values_;
};

} // namespace fhc::cuda
