// One warp's attention for one token, on tensor cores. Sixteen keys at a time go from memory straight into
// the first operand of `mma`, 16 bytes a lane; a sum does not care that this shuffles the channels.
//
// The second operand has eight columns: two for each of four heads. Those two are the high and the low term
// of a query or a weight. With bytes they serve the two scales that one product spans instead, and the low
// terms take a second product. Either way lane 4 g + t ends with what belongs to head t.
#pragma once

#include "codegen/cuda/attention/cache.h"
#include "codegen/cuda/attention/split_kv.h"

namespace fhc::cuda {

/// How the keys, or the values, are dealt out to the lanes.
struct DecodeOperand : Cached {
  /// So many lanes share a key.
  DecodeOperand(Value tensor, int64_t lanes_across, const Target& target);

  bool has_bytes() const { return dtype() == DType::i8; }
  /// That of the `mma`.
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
  int64_t run;    ///< a lane's channels in a chunk
  int64_t passes; ///< the products that the terms of the second operand take
};

/// A thread's numbers, read anew by shuffles. LLVM then cannot hoist what follows from them out of the loop
/// over tasks, where it would hold registers throughout, and ptxas knows that a warp's lanes agree on `warp`.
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

  /// What the registers allow.
  struct Budget {
    int64_t resident_blocks; ///< none if the heads are too wide
    bool values_lead;        ///< whether they are loaded a turn ahead, as the keys are
  };
  static Budget budget(const AttentionGeometry& a, const Target& target);

  /// The warps of the block take the task's keys in turns. The sums are this lane's channels, in order.
  SplitKV::Partial attend() const;
  /// The channel of a lane's sum.
  Index channel_of(const ThreadIds& ids, const Index& sum) const;

private:
  /// A query's words for each pass, and what they must be multiplied by.
  struct Query {
    Fragment passes;
    Val unit;
  };

  Query share_query() const;
  /// The words of each of the lane's keys from `first` on, and then the scales of keys g and g + 8.
  Fragment fetch(const DecodeOperand& operand, const Index& first) const;
  /// Of keys g and g + 8.
  Vals scores(const Query& query, ArrayRef<Vals> keys, const Index& first) const;
  /// The second operands for each chunk and pass. Sets `unit` to what they must be multiplied by.
  SmallVector<Fragment, 2> weight_columns(Vals weights, ArrayRef<Vals> scales, Val& unit) const;
  static Fragment by_channel(const DecodeOperand& operand, ArrayRef<Vals> values);
  Vals add_values(Vals sums, const Vals& weights, ArrayRef<Vals> values) const;
  /// Takes the maximum and the total, and then the sums, one step on.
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
