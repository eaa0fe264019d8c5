// Sibling (horizontal) fusion and epilogue fusion, forward through the entry. A contraction joins an earlier
// one that has the same left operand, as K and V join Q. Any other op joins the contraction that it depends
// on if it can be computed from a finished tile, as a bias can.
//
// Groups are numbered as they start, and each value knows the last group that it depends on. An op may join
// only that group, and only if nothing of that group reaches it from outside. So no group ever depends on a
// later one or on itself, and no search for cycles is needed.
#include "compiler/analysis/operands.h"
#include "compiler/analysis/tiling.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/fusion.h"

namespace fhc {
namespace {

/// Each sibling's code is emitted apart, and each needs a tile.
constexpr int max_siblings = 8;
/// Bounds the work of trimming a group, which is quadratic.
constexpr size_t max_members = 256;

class EpilogueFusion {
public:
  explicit EpilogueFusion(FusionPlan& plan) : plan_(plan) {}

  void visit(Operation* op) {
    if (op->getNumResults() == 0) return;
    Facts facts;
    for (const Value operand : op->getOperands())
      facts.last_group = std::max(facts.last_group, facts_[operand].last_group);
    if (auto contract = dyn_cast<ContractOp>(op))
      place_contraction(contract, facts);
    else if (is_hero(op) || isa<LoopOp>(op))
      facts.last_group = start_group(op);
    else if (facts.last_group != no_group)
      place_consumer(op, facts);
    for (const Value result : op->getResults()) facts_[result] = facts;
  }

private:
  static constexpr int no_group = -1;

  struct Facts {
    int last_group = no_group;
    std::optional<Tiling> tiling; ///< if the value is computed in the tiles of that group
    Complexity complexity;
  };

  int start_group(Operation* op) {
    plan_.start_group(op);
    return static_cast<int>(plan_.groups.size()) - 1;
  }

  void place_contraction(ContractOp op, Facts& facts) {
    facts.tiling = tiling_of(op);
    facts.complexity = Complexity::of_start();
    // With another rank on the right, the same left operand splits into batch and rows differently.
    // Rows are sorted by expert once for a kernel, so siblings must choose alike.
    GatherOp experts = experts_of(op);
    auto& [group, count] =
        siblings_[{op.getLhs(), type_of(op.getRhs()).rank(), is_quantized(op), has_row_scales(op),
                   experts ? experts.getIndices() : Value(), experts ? expert_count(experts) : 0}];
    if (count > 0 && count < max_siblings && facts.last_group < group) {
      plan_.join(plan_.groups[group], op);
      ++count;
    } else {
      if (count > 0 && plan_.refusals)
        plan_.refusals->as_sibling[op] = count < max_siblings
                                             ? "this one's right operand is not ready by then"
                                             : "its kernel has no room for another";
      group = start_group(op);
      count = 1;
    }
    facts.last_group = group;
  }

  void place_consumer(Operation* op, Facts& facts) {
    const char* refusal = join_if_tiled(op, facts);
    if (!plan_.refusals) return;
    auto& noted = plan_.refusals->as_consumer;
    Refusals::ByGroup note{&plan_.groups[facts.last_group], op, refusal};
    if (refusal == nullptr && isa<UpdateOp>(op))
      note.why = "covers more than the matmul's tiles, so nothing can follow it";
    for (const Value operand : op->getOperands())
      if (const auto before = noted.lookup(operand.getDefiningOp());
          before.last_group == note.last_group && before.why != nullptr)
        note = before;
    noted[op] = note;
  }

  static const char* why_not_tiled(Operation* op) {
    if (isa<ReduceOp>(op)) return "combines elements from several tiles of the matmul";
    if (isa<BroadcastOp, WindowOp, GatherOp>(op)) return "reads the matmul's elements again in other places";
    if (isa<MapOp>(op)) return "has operands that lie differently in the matmul's tiles";
    if (isa<ReshapeOp>(op)) return "mixes the matmul's rows with its columns";
    return "moves elements between the matmul's tiles";
  }

  /// Returns why not, or null.
  const char* join_if_tiled(Operation* op, Facts& facts) {
    if (plan_.groups[facts.last_group].members.size() >= max_members) return "finds the matmul's kernel full";
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      const Facts& of_operand = facts_[operand.get()];
      if (of_operand.last_group != facts.last_group) continue;
      if (!of_operand.tiling) return "also needs a value that is not computed in the matmul's tiles";
      facts.complexity.extend(of_operand.complexity, operand);
    }
    const std::optional<Tiling> tiling = tiling_of(op, [&](Value operand) {
      const Facts& of_operand = facts_[operand];
      return of_operand.last_group == facts.last_group && of_operand.tiling ? &*of_operand.tiling : nullptr;
    });
    if (!tiling) return why_not_tiled(op);
    if (facts.complexity.is_too_deep() || facts.complexity.is_too_branched())
      return "would make the fused expression too large";
    plan_.join(plan_.groups[facts.last_group], op);
    // An update covers more than the tiles, so nothing can follow it.
    if (!isa<UpdateOp>(op)) facts.tiling = tiling;
    return nullptr;
  }

  FusionPlan& plan_;
  DenseMap<Value, Facts> facts_;
  DenseMap<std::tuple<Value, int64_t, int, int, Value, int64_t>, std::pair<int, int>>
      siblings_; ///< the group, and its contractions
};

} // namespace

void fuse_epilogues(mlir::Block& entry, FusionPlan& plan) {
  EpilogueFusion fusion(plan);
  for (Operation& op : entry) fusion.visit(&op);
}

} // namespace fhc
