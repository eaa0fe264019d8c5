// Loop fusion: joins plain loops over one shape that touch the same data, so that it passes through the cache
// once. An optimizer's three results become one kernel like this.
//
// A group only ever moves later, and never past one of its readers, so the order stays valid.
#include "compiler/ir/properties.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/fusion/fusion.h"

namespace fhc {
namespace {

/// A loop looks this many groups ahead for one to join, which keeps the search linear.
constexpr size_t max_distance = 12;
constexpr size_t max_results = 8;
constexpr size_t max_ops = 160;

bool is_plain_loop(const Group& group) {
  return llvm::none_of(group.members,
                       [](Operation* op) { return is_hero(op) || isa<LoopOp, UpdateOp, ReshapeOp>(op); });
}

const Shape& loop_shape(const Group& group) { return shape_of(group.members.front()->getResult(0)); }

bool reads(const Group& reader, Value value) {
  return llvm::any_of(reader.ops(),
                      [&](Operation* op) { return llvm::is_contained(op->getOperands(), value); });
}

/// Whether `reader` takes each element of `value` where it computes its own, or in a sum along that row.
bool reads_in_step(const Group& reader, Value value) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (Operation* user : reached[i].getUsers()) {
      if (!llvm::is_contained(reader.ops(), user) || isa<ReduceOp>(user)) continue;
      if (!isa<MapOp, ConvertOp>(user)) return false;
      reached.insert(user->getResult(0));
    }
  }
  return true;
}

bool share_data(const Group& first, const Group& second) {
  // A repeated number would join the updates of different parameters, and part those of one. On a GPU, where
  // they run side by side anyway, that only adds kernels to compile and copies to launch.
  const bool ignores_repeats = is_for_gpu(first.members.front());
  const auto is_shared = [&](Value value) {
    if (ignores_repeats && value.getDefiningOp<BroadcastOp>()) return false;
    return element_count(shape_of(value)).max() >= element_count(loop_shape(first)).max() &&
           !splat_of(value) && reads(second, value);
  };
  return llvm::any_of(first.ops(), [&](Operation* op) {
    return is_shared(op->getResult(0)) || llvm::any_of(op->getOperands(), is_shared);
  });
}

/// Gives null if the loops can be joined.
const char* why_not_joined(const Group& first, const Group& second) {
  if (!is_plain_loop(second)) return "are not both plain";
  if (loop_shape(first) != loop_shape(second)) return "run over different shapes";
  if (first.members.size() + second.members.size() > max_results ||
      first.inlined.size() + second.inlined.size() > max_ops)
    return "are too large to join";
  if (!share_data(first, second)) return "share too little data";
  if (!llvm::all_of(first.members, [&](Operation* op) { return reads_in_step(second, op->getResult(0)); }))
    return "go through it in different orders";
  return nullptr;
}

} // namespace

void fuse_loops(SmallVector<Group*>& order, FusionPlan& plan) {
  SmallVector<Group*> later; // the groups that stay, from the last one back
  for (Group* group : llvm::reverse(order)) {
    for (Group* other : llvm::reverse(ArrayRef(later).take_back(is_plain_loop(*group) ? max_distance : 0))) {
      const char* refusal = why_not_joined(*group, *other);
      if (refusal == nullptr) {
        for (Operation* member : std::exchange(group->members, {})) plan.join(*other, member);
        other->inlined.append(std::exchange(group->inlined, {}));
        break;
      }
      if (plan.refusals && is_plain_loop(*other))
        for (Operation* member : group->members)
          plan.refusals->as_loop[{member, other->members.front()}] = refusal;
      if (llvm::any_of(group->members, [&](Operation* op) { return reads(*other, op->getResult(0)); })) break;
    }
    if (!group->members.empty()) later.push_back(group);
  }
  order.assign(later.rbegin(), later.rend());
}

} // namespace fhc
