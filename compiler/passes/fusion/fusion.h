// What the steps of fusion share. See fuse.cpp.
#pragma once

#include "compiler/ir/dialect.h"

#include <deque>

namespace fhc {

/// The ops of one future kernel.
struct Group {
  SmallVector<Operation*> members; ///< computed here and nowhere else, and stored if used elsewhere
  SmallVector<Operation*> inlined; ///< computed here wherever they are read, and never stored

  auto ops() const { return llvm::concat<Operation* const>(members, inlined); }
};

/// Why ops were kept apart, in words that fusion_reasons.cpp completes.
struct Refusals {
  struct ByGroup {
    const Group* last_group; ///< the only group that the op could have joined
    Operation* culprit;      ///< the op itself, or the one before it that left the tiles
    const char* why;         ///< null if it did join
  };
  DenseMap<Operation*, ByGroup> as_consumer;
  DenseMap<Operation*, const char*> as_sibling;
  DenseMap<Operation*, const char*> as_producer;
  DenseMap<std::pair<Operation*, Operation*>, const char*> as_loop; ///< by a member of each
};

struct FusionPlan {
  std::optional<Refusals> refusals; ///< only if they were asked for
  std::deque<Group> groups;
  DenseMap<Operation*, Group*> home; ///< of each member

  Group& start_group(Operation* op) { return join(groups.emplace_back(), op); }
  Group& join(Group& group, Operation* op) {
    group.members.push_back(op);
    return *(home[op] = &group);
  }
};

/// Bounds the code of a fused expression. The generator recurses through its depth, and emits an op once
/// for each distinct chain of index changes that leads to it, of which there can be exponentially many.
class Complexity {
public:
  /// Gives the complexity of a kernel's root or hero.
  static Complexity of_start() {
    Complexity start;
    start.paths_.emplace_back(0);
    return start;
  }

  /// Takes in the paths that arrive from `other` across `edge`.
  void extend(const Complexity& other, mlir::OpOperand& edge) {
    depth_ = std::max(depth_, other.depth_ + 1);
    for (llvm::hash_code path : other.paths_) {
      if (!isa<MapOp, ConvertOp>(edge.getOwner())) path = llvm::hash_combine(path, &edge);
      if (!is_too_branched() && !llvm::is_contained(paths_, path)) paths_.push_back(path);
    }
  }

  bool is_too_deep() const { return depth_ > 48; }
  bool is_too_branched() const { return paths_.size() > 8; }

private:
  int depth_ = 0;
  SmallVector<llvm::hash_code, 2> paths_;
};

/// Whether the op costs nothing but index arithmetic, so every reader does it for itself.
bool is_free(Operation* op);

// These costs are in passes over a value in memory; see fusion_costs.cpp.
double cost_of_op(Operation* op);
double cost_of_reading(Value operand, Value result);
double cost_of_storing(size_t readers);

class RecomputeCosts {
public:
  /// The plan holds the heroes and their consumers.
  RecomputeCosts(mlir::Block& block, const FusionPlan& plan);
  bool is_cheaper_than_storing(Operation* op, size_t readers) const;

private:
  DenseMap<Operation*, double> costs_;
};

/// Starts a group for each hero, and gives contractions their siblings and their consumers.
void fuse_epilogues(mlir::Block& entry, FusionPlan& plan);

/// Takes those consumers out of the contractions' groups again that are cheaper to compute where they are
/// read.
void trim_epilogues(FusionPlan& plan);

/// Inlines each remaining op into its readers, or starts a group for it.
void fuse_producers(mlir::Block& entry, FusionPlan& plan);

/// Joins plain loops. The groups are in an order in which they can run, and remain so.
void fuse_loops(SmallVector<Group*>& order, FusionPlan& plan);

/// Says on the group's launch why its neighbours are other kernels. The plan must hold its refusals.
void attach_reasons(LaunchOp launch, const Group& group, const FusionPlan& plan);

} // namespace fhc
