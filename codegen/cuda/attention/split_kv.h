// Split-KV, also known as Flash-Decoding. One token has too few queries to fill a GPU, so many keys are
// divided into splits. Each split gets a task with an online softmax of its own, and a second launch merges
// the results.
//
// For example, 4,096 keys may become 32 splits of 128. Split i leaves its maximum m_i, its total l_i and its
// sums O_i. With w_i = exp(m_i - max m), the result is sum(w_i O_i) / sum(w_i l_i). A call with few keys has
// one split, and leaves the second launch out.
#pragma once

#include "codegen/common/attention.h"
#include "codegen/cuda/attention/tiles.h"

namespace fhc::cuda {

class SplitKV {
public:
  /// Up to this many keys, a second launch costs more than it saves.
  static constexpr int64_t most_unsplit_keys = 512;

  SplitKV(Launches& launches, AttentionOp op, int64_t heads_in_task, int64_t resident_blocks);

  struct Task {
    Index group; ///< This counts through the groups of the whole batch.
    Range heads; ///< These are numbered within the group.
    Range keys;  ///< This range may be empty.
    Index split;
    Index splits;
  };
  void for_each_task(Kernel& kernel, function_ref<void(const Task&)> body) const;

  /// The softmax over a task's keys, and some of the sums that are yet to be divided by its total.
  struct Partial {
    Val maximum;
    Val total;
    Val sums;
  };
  void store(Kernel& kernel, const Task& task, const Index& head, const Index& along,
             const Partial& partial) const;

  /// Adds the launch that merges the splits. It must follow the launch of the tasks.
  void add_merge(Launches& launches) const;

private:
  struct KeySplit {
    Range keys;
    Index length;
    Index count;
  };
  KeySplit key_split(Kernel& kernel) const;
  Val is_split(Kernel& kernel) const;
  void store_result(Kernel& kernel, const Index& group, const Index& head, const Index& along,
                    const Partial& whole) const;
  void emit_merge(Kernel& kernel) const;

  Value op_;
  AttentionGeometry geometry_;
  int64_t heads_in_task_;
  int64_t enough_tasks_;
  Dim tasks_in_split_;
  bool may_split_;
  int64_t most_tasks_;
  Workspace softmaxes_; // [query, split, maximum and total]
  Workspace sums_;      // [query, split, channel]
};

/// Emits decode attention on tensor cores. Returns false, and adds nothing, if they cannot serve the op.
bool try_decode_attention(Launches& launches, AttentionOp op);

} // namespace fhc::cuda
