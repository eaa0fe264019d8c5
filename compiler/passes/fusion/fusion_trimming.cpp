// A contraction takes in every consumer that it can, and would store each that something else reads. Often
// that is in vain, because the reader can compute it more cheaply from values that are stored anyway. The
// square that begins a norm is one case, and most factors of a gradient are others.
#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/fusion.h"

namespace fhc {
namespace {

class Trimmer {
public:
  Trimmer(Group& group, FusionPlan& plan) : group_(group), plan_(plan) {}

  void run() {
    const SmallVector<Operation*> members = group_.members;
    for (Operation* op : llvm::reverse(members)) {
      if (!can_be_inlined(op) || !is_stored(op) || llvm::any_of(op->getUsers(), is_exit)) continue;
      if (llvm::any_of(op->getUsers(), [&](Operation* user) { return is_inside(user); }))
        share_by_copy(op);
      else if (is_free(op) || is_better_left_to_readers(op))
        evict(op);
    }
  }

private:
  static bool can_be_inlined(Operation* op) { return isa<MapOp>(op) || is_free(op); }
  bool is_inside(Operation* op) const { return plan_.home.lookup(op) == &group_; }
  bool is_stored(Operation* op) const {
    return llvm::any_of(op->getUsers(), [&](Operation* user) { return !is_inside(user); });
  }

  void evict(Operation* op) {
    plan_.home.erase(op);
    llvm::erase(group_.members, op);
  }

  size_t count_readers(Operation* op) const {
    llvm::DenseSet<Operation*> readers;
    for (Operation* user : op->getUsers())
      if (!is_inside(user)) readers.insert(user);
    return readers.size();
  }

  /// The group needs `op` itself, so its readers can only get a copy of it.
  void share_by_copy(Operation* op) {
    double cost = cost_of_op(op);
    for (const Value operand : op->getOperands()) {
      if (is_inside(operand.getDefiningOp()) && !is_stored(operand.getDefiningOp())) return;
      cost += cost_of_reading(operand, op->getResult(0));
    }
    const size_t readers = count_readers(op);
    if (static_cast<double>(readers) * cost > cost_of_storing(readers)) return;
    OpBuilder builder(op);
    builder.setInsertionPointAfter(op);
    op->getResult(0).replaceUsesWithIf(builder.clone(*op)->getResult(0),
                                       [&](mlir::OpOperand& use) { return !is_inside(use.getOwner()); });
  }

  bool is_better_left_to_readers(Operation* op) const {
    // The cone is the op and the members that only it needs, which would leave with it. The sources are their
    // operands.
    llvm::SmallPtrSet<Operation*, 8> cone;
    llvm::SetVector<Value> sources;
    double work = 0; // The group is spared this.
    for (Operation* member : llvm::reverse(group_.members)) {
      const auto is_in_cone = [&](Operation* user) { return cone.contains(user); };
      if (member != op && !llvm::all_of(member->getUsers(), is_in_cone)) continue;
      if (!can_be_inlined(member)) return false;
      cone.insert(member);
      work += cost_of_op(member);
      sources.remove(member->getResult(0));
      sources.insert_range(member->getOperands());
    }

    double loads = 0; // Only the readers pay this, since the group has these sources in its tiles.
    int newly_stored = 0;
    for (const Value source : sources) {
      Operation* producer = source.getDefiningOp();
      (is_inside(producer) ? loads : work) += cost_of_reading(source, op->getResult(0));
      if (is_inside(producer) && !is_stored(producer)) ++newly_stored;
    }
    const size_t readers = count_readers(op);
    return newly_stored <= 1 &&
           static_cast<double>(readers) * (work + loads) <= work + cost_of_storing(readers);
  }

  Group& group_;
  FusionPlan& plan_;
};

} // namespace

void trim_epilogues(FusionPlan& plan) {
  for (Group& group : plan.groups) Trimmer(group, plan).run();
}

} // namespace fhc
