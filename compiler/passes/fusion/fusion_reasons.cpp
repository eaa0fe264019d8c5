// Each step of fusion notes what it refuses. This finds the refusal that keeps two neighbouring kernels
// apart.
#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/fusion.h"

namespace fhc {
namespace {

std::string name_of(Operation* op) { return "`" + op_name(op) + "` "; }

/// Follows the value past the consumers that trimming moved to the reader, to the first op that could not
/// join the contraction's epilogue.
std::string why_no_epilogue(Value value, const Group& producer, const Group& reader,
                            const Refusals& refusals) {
  const auto first_user = [&](Value used) -> Operation* {
    for (Operation* op : reader.ops())
      if (llvm::is_contained(op->getOperands(), used)) return op;
    return nullptr;
  };
  for (Operation* user = first_user(value); user != nullptr; user = first_user(user->getResult(0))) {
    if (is_hero(user))
      return name_of(user) + "has a loop nest of its own, and needs more than one tile of the matmul";
    const auto found = refusals.as_consumer.find(user);
    if (found == refusals.as_consumer.end()) continue;
    const auto [last_group, culprit, why] = found->second;
    if (last_group != &producer) return name_of(user) + "also needs the result of a later kernel";
    if (why != nullptr) return name_of(culprit) + why;
  }
  return "it is cheaper to compute this from the stored result than in the matmul's tiles";
}

std::string why_apart(Value value, const Group& reader, const FusionPlan& plan) {
  Operation* op = value.getDefiningOp();
  if (llvm::isa_and_present<InputOp, ReadOp>(op)) return "";
  const Group* producer = plan.home.lookup(op);
  if (producer == nullptr || isa<LoopOp>(op)) return "it crosses the edge of a loop";
  Operation* first = producer->members.front();
  if (isa<ContractOp>(first)) return why_no_epilogue(value, *producer, reader, *plan.refusals);
  if (is_hero(first)) return name_of(first) + "has a loop nest of its own, which takes no consumers";
  std::string why = plan.refusals->as_producer.lookup(op);
  for (Operation* member : reader.members)
    if (const char* as_loop = plan.refusals->as_loop.lookup({op, member}))
      return why + "; and the two loops " + as_loop;
  return why;
}

} // namespace

void attach_reasons(LaunchOp launch, const Group& group, const FusionPlan& plan) {
  const auto reasons = llvm::map_to_vector(launch.getOperands(),
                                           [&](Value operand) { return why_apart(operand, group, plan); });
  launch.setWhyApartAttr(mlir::Builder(launch).getStrArrayAttr(llvm::to_vector_of<StringRef>(reasons)));
  if (const char* why = plan.refusals->as_sibling.lookup(group.members.front()))
    launch.setNote(std::string("an earlier matmul has the same left operand, but ") + why);
}

} // namespace fhc
