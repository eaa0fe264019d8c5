// Operator fusion. In relu(norm(x) W^T + b), the contraction is the hero, the norm its prologue, and the bias
// and relu its epilogue; all become one kernel.
//
// Fusion is around a hero: a contraction, attention or another op with a loop nest of its own. Its
// neighbours become functions of an index, computed as its operands are packed or as its tiles finish.
// What touches no hero forms plain loops, in which a reduction along a row is one more such function.
//
// Consumers are chosen first (fusion_epilogues.cpp), then producers (fusion_producers.cpp); then plain
// loops join one another (fusion_loops.cpp). This file orders the groups and turns each into a kernel.
// Every step is linear in the entry's size.
#include "compiler/analysis/operands.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/ir/source_lines.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/fusion/fusion.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/reasons.h"

#include <queue>

namespace fhc {
namespace {

/// Sorts the ops in an order that depends on the group alone, so that equal groups give equal kernels.
SmallVector<Operation*> ops_in_order(const Group& group) {
  llvm::DenseSet<Operation*> pending(llvm::from_range, group.ops());
  SmallVector<Operation*> ops;
  const std::function<void(Operation*)> add = [&](Operation* op) {
    if (!pending.erase(op)) return;
    for (const Value operand : op->getOperands()) add(operand.getDefiningOp());
    ops.push_back(op);
  };
  llvm::for_each(group.members, add);
  return ops;
}

/// Follows the model's own order where dependencies allow, which keeps tensors short-lived.
SmallVector<Group*> schedule(FusionPlan& plan) {
  DenseMap<Group*, SmallVector<Group*>> successors;
  DenseMap<Group*, int> waiting;
  const auto is_later = [](Group* a, Group* b) {
    return b->members.front()->isBeforeInBlock(a->members.front());
  };
  std::priority_queue<Group*, SmallVector<Group*>, decltype(is_later)> ready;
  for (Group& group : plan.groups) {
    for (Operation* op : group.ops()) {
      for (const Value operand : op->getOperands()) {
        Group* producer = plan.home.lookup(operand.getDefiningOp());
        if (producer == nullptr || producer == &group) continue;
        successors[producer].push_back(&group);
        ++waiting[&group];
      }
    }
    if (!waiting.contains(&group)) ready.push(&group);
  }

  SmallVector<Group*> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (Group* successor : successors[order.back()])
      if (--waiting[successor] == 0) ready.push(successor);
  }
  assert(order.size() == plan.groups.size() && "fusion made a cycle");
  return order;
}

/// Finds the values that another kernel or the caller reads.
llvm::DenseSet<Value> find_stored(mlir::Block& entry, const FusionPlan& plan) {
  llvm::DenseSet<Value> stored;
  for (Operation& op : entry)
    if (is_exit(&op)) stored.insert_range(op.getOperands());
  for (const Group& group : plan.groups)
    for (Operation* op : group.ops())
      for (const Value operand : op->getOperands())
        if (plan.home.lookup(operand.getDefiningOp()) != &group) stored.insert(operand);
  return stored;
}

SmallVector<Value> results_of(const Group& group, const llvm::DenseSet<Value>& stored) {
  SmallVector<Value> results;
  for (Operation* member : group.members)
    if (member->getNumResults() > 1 || stored.contains(member->getResult(0)))
      llvm::append_range(results, member->getResults());
  return results;
}

/// Repeats in the loop's body what costs nothing, so that views fuse into its kernels.
void sink_free_ops(LoopOp loop) {
  OpBuilder builder = OpBuilder::atBlockBegin(loop.getBody());
  for (SmallVector<Value> pending = captures_of(loop); !pending.empty();) {
    Value value = pending.pop_back_val();
    const auto is_inside = [&](mlir::OpOperand& use) { return loop->isProperAncestor(use.getOwner()); };
    if (value.getDefiningOp() == nullptr || !is_free(value.getDefiningOp()) ||
        llvm::none_of(value.getUses(), is_inside))
      continue;
    builder.setInsertionPointToStart(loop.getBody());
    Operation* copy = builder.clone(*value.getDefiningOp());
    value.replaceUsesWithIf(copy->getResult(0), is_inside);
    if (!reads_panels(copy)) llvm::append_range(pending, copy->getOperands());
  }
}

/// Gives a contraction its own copy of the ops that decode or pick its weights, so that no other reader can
/// cause their result to be stored.
void give_own_matrix(ContractOp op) {
  const GatherOp experts = experts_of(op);
  if (!is_quantized(op) && !experts) return;
  for (mlir::OpOperand* operand = &op.getRhsMutable();;) {
    Operation* source = operand->get().getDefiningOp();
    if (source == nullptr) return;
    if (source != experts && !is_view(source) && !isa<ConvertOp, DequantizeOp>(source)) return;
    Operation* copy = OpBuilder(operand->getOwner()).clone(*source);
    operand->set(copy->getResult(0));
    if (reads_panels(copy)) return;
    operand = &copy->getOpOperand(0);
  }
}

/// Gives an output its own constant. Otherwise every kernel that uses the same number would wait for it to be
/// stored, and load it.
void give_own_constant(OutputOp op) {
  if (auto constant = op.getValue().getDefiningOp<ConstantOp>(); constant && is_for_gpu(op))
    op.getValueMutable().set(OpBuilder(constant).clone(*constant)->getResult(0));
}

/// A reshape on the way into or out of an update in place can share its operand's memory, but only once all
/// other readers are done with that. So it gets a copy of the op that nothing else reads, just before its
/// user.
void give_own_reshapes(Operation* user) {
  for (mlir::OpOperand& operand : user->getOpOperands()) {
    auto reshape = operand.get().getDefiningOp<ReshapeOp>();
    if (!reshape) continue;
    Operation* source = reshape.getInput().getDefiningOp();
    const bool leads_in =
        is_changed_in_place(operand) && (source == nullptr || isa<ReadOp>(source) || works_in_place(source));
    const bool leads_out = is_exit(user) && works_in_place(source);
    if (leads_in || leads_out) operand.set(OpBuilder(user).clone(*reshape)->getResult(0));
  }
}

void fuse(mlir::Block& block, mlir::SymbolTable& symbols) {
  for (LoopOp loop : block.getOps<LoopOp>()) {
    sink_free_ops(loop);
    fuse(*loop.getBody(), symbols);
    loop.getInputsMutable().append(captures_of(loop));
  }
  erase_dead_ops(block);

  FusionPlan plan;
  if (wants_reasons(symbols.getOp())) plan.refusals.emplace();
  fuse_epilogues(block, plan);
  trim_epilogues(plan);
  fuse_producers(block, plan);
  SmallVector<Group*> order = schedule(plan);
  fuse_loops(order, plan);
  const llvm::DenseSet<Value> stored = find_stored(block, plan);

  const auto old_ops = llvm::to_vector(llvm::make_pointer_range(block));
  OpBuilder builder = OpBuilder::atBlockEnd(&block);
  SmallVector<std::pair<Value, Value>> replacements;
  for (const Group* group : order) {
    if (isa<LoopOp>(group->members.front())) {
      group->members.front()->moveBefore(&block, block.end());
      continue;
    }
    const SmallVector<Value> results = results_of(*group, stored);
    const SmallVector<Operation*> ops = ops_in_order(*group);
    LaunchOp launch = launch_as_kernel(builder, symbols, ops, results);
    launch->setLoc(fused_location(ops, launch.getLoc()));
    if (plan.refusals) attach_reasons(launch, *group, plan);
    for (const auto [old, result] : llvm::zip(results, launch.getResults()))
      replacements.emplace_back(old, result);
  }
  for (auto [old, result] : replacements) old.replaceAllUsesWith(result);

  for (Operation* op : old_ops)
    if (is_exit(op)) op->moveBefore(&block, block.end());
  for (Operation* op : llvm::reverse(old_ops))
    if (!is_exit(op) && !isa<InputOp, ReadOp, LoopOp>(op)) op->erase();
}

} // namespace

void fuse(ModuleOp module) {
  mlir::SymbolTable symbols(module);
  module.walk(give_own_matrix);
  module.walk(give_own_constant);
  module.walk(give_own_reshapes);
  for (EntryOp entry : module.getOps<EntryOp>()) fuse(*entry.getBody(), symbols);
}

} // namespace fhc
