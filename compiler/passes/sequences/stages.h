// Decides which ops of `next` can work on the tokens of all sequences together, and which must take one
// sequence at a time. The two kinds alternate in stages. Stage 0 is a loop over the sequences, stage 1 is
// joint, stage 2 is a loop again, and so on. A decoder's stages are:
//
//   0  loop    the positions
//   1  joint   embedding, norm, Q, K, V, RoPE
//   2  loop    writes to the cache, attention
//   3  joint   output projection, feed-forward, and the next layer's norm, Q, K, V and RoPE
//
// A matmul with a weight is always joint, since sharing the weight is the purpose of a batch. Any other op
// goes to the earliest stage that it can, which keeps a recurrent layer's small ops together in one loop.
#pragma once

#include "compiler/passes/sequences/text_sizes.h"

#include <llvm/ADT/SetVector.h>

namespace fhc {

class Stages {
public:
  Stages(EntryOp next, const TextSizes& sizes);

  static bool is_loop(size_t stage) { return stage % 2 == 0; }

  struct Stage {
    SmallVector<Operation*> ops;                 ///< They are in order. A cheap op may be in several stages.
    llvm::SetVector<Value> stored;               ///< Later stages read these results of a loop.
    llvm::SetVector<mlir::StringAttr> variables; ///< A loop reads or writes this state.
    SmallVector<WriteOp> writes;
    /// Each of these values is already in the state, under the name that it is paired with.
    SmallVector<std::pair<Value, mlir::StringAttr>> written;
  };
  ArrayRef<Stage> all() const { return stages_; }

  /// Tells whether the value is the same for every sequence, as a weight is.
  bool is_common(Value value) const { return !placements_.contains(value.getDefiningOp()); }

  /// Gives the axis of the tokens, if the value has one and its other extents are fixed. In a joint stage,
  /// the tokens of all sequences lie along that axis. A value with only fixed extents gains a first axis
  /// there.
  std::optional<int64_t> token_axis(Value value) const;

private:
  struct Placement {
    size_t stage = 0;
    bool repeats = false; ///< A later stage computes it again, if it can.
    bool can_be_joint = false;
    bool reads_tokens = false;
    bool reads_state = false;
  };

  static bool has_fixed_shape(Value value);
  bool can_be_joint(Operation* op, bool keeps_tokens_apart) const;
  bool multiplies_weight(Operation* op) const;
  void place(Operation* op, bool keeps_tokens_apart);

  void fill_stages();
  void need(Value value, size_t stage);
  bool delay_writes();
  Stage& stage_at(size_t number);

  EntryOp next_;
  TextSizes sizes_;
  DenseMap<Operation*, Placement> placements_;
  DenseMap<Operation*, size_t> write_stages_;
  DenseMap<Value, WriteOp> writers_;
  SmallVector<Stage, 0> stages_;
  SmallVector<std::pair<Value, size_t>> pending_;
  llvm::DenseSet<std::pair<Operation*, size_t>> computed_;
};

} // namespace fhc
