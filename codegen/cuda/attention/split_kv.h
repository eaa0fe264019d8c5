// One token has too few queries to occupy a GPU. So where it sees many keys they are split into spans, each
// with a softmax of its own, and a second launch merges them. Calls with few keys leave that launch out.
#pragma once

#include "codegen/common/attention.h"
#include "codegen/cuda/attention/tiles.h"

namespace fhc::cuda {

class SplitKV {
public:
  /// Up to so many keys, a second launch costs more than it saves.
  static constexpr int64_t most_unsplit_keys = 512;

  SplitKV(Launches& launches, AttentionOp op, int64_t heads_in_task, int64_t resident_blocks);

  struct Task {
    Index group; ///< among those of the whole batch
    Range heads; ///< within the group
    Range keys;  ///< perhaps none
    Index split;
    Index splits;
  };
  void for_each_task(Kernel& kernel, function_ref<void(const Task&)> body) const;

  /// A softmax over a task's keys, and some of the sums that are yet to be divided by its total.
  struct Partial {
    Val maximum;
    Val total;
    Val sums;
  };
  void store(Kernel& kernel, const Task& task, const Index& head, const Index& along,
             const Partial& partial) const;

  /// Follows the launch of the tasks.
  void add_merge(Launches& launches) const;

private:
  struct KeySplit {
    Range keys;
    Index length;
    Index count;
  };
  KeySplit key_split(Kernel& kernel) const;
  Val is_split(Kernel& kernel) const;
  void store_result(Kernel& kernel, const Index& group, const Index& head, const Index& along, Val total,
                    Val sums) const;
  void emit_merge(Kernel& kernel) const;

  Value op_;
  AttentionGeometry geometry_;
  int64_t heads_in_task_;
  int64_t enough_tasks_;
  Dim tasks_in_split_;
  bool may_split_;
  int64_t most_tasks_;
  Workspace softmaxes_; // [query, span, maximum and total]
  Workspace sums_;      // [query, span, channel]
};

/// On tensor cores. Returns false, and adds nothing, for what they cannot serve.
bool try_decode_attention(Launches& launches, AttentionOp op);

} // namespace fhc::cuda
