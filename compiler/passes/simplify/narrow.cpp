// Slice pushdown. If every user of an op takes the same slice of it, the op computes that slice alone, from
// slices of its operands. One sweep from the outputs back carries a slice as far as it goes: asking for the
// last token's logits spares the last layer's matmuls for all other tokens.
#include "compiler/analysis/operands.h"
#include "compiler/ir/build.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

SliceOp common_slice(Operation* op) {
  auto first = op->use_empty() || op->getNumResults() != 1 ? SliceOp() : dyn_cast<SliceOp>(*op->user_begin());
  const auto is_same = [&](Operation* user) {
    auto slice = dyn_cast<SliceOp>(user);
    return slice && slice.getType() == first.getType() && slice.getProperties() == first.getProperties();
  };
  return first && llvm::all_of(op->getUsers(), is_same) ? first : SliceOp();
}

/// This has for each operand the axis along which to slice it, or none to leave it whole.
using OperandAxes = SmallVector<std::optional<int64_t>>;

std::optional<OperandAxes> operand_axes(Operation* op, int64_t axis) {
  const fh::Type& result = type_of(op->getResult(0));
  if (isa<MapOp, ConvertOp>(op)) return OperandAxes(op->getNumOperands(), axis);
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && !llvm::is_contained(reduce.getAxes(), axis))
    return OperandAxes{axis};
  if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
    const fh::Type& input = type_of(broadcast.getInput());
    const int64_t source = axis - (result.rank() - input.rank());
    return OperandAxes{source >= 0 && input.shape[source] != 1 ? std::optional(source) : std::nullopt};
  }
  // Only the rows are sliced, since slicing a weight would keep it from being packed.
  if (auto contract = dyn_cast<ContractOp>(op);
      contract && axis >= type_of(contract.getRhs()).rank() - 2 && axis < result.rank() - 1)
    return OperandAxes{axis, std::nullopt};
  // `simplify` moves a slice of experts' matrices to their indices.
  if (auto contract = dyn_cast<ContractOp>(op); contract && axis < type_of(contract.getRhs()).rank() - 2)
    if (experts_of(contract) && contract.getRhs().getDefiningOp<GatherOp>()) return OperandAxes{axis, axis};
  return std::nullopt;
}

void narrow(Operation* op) {
  SliceOp slice = common_slice(op);
  const std::optional<OperandAxes> axes = slice ? operand_axes(op, slice.getAxis()) : std::nullopt;
  if (!axes) return;

  OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  for (const auto [operand, axis] : llvm::zip(op->getOpOperands(), *axes))
    if (axis)
      operand.set(graph.slice(operand.get(), *axis, slice.getStart(), shape_of(slice)[slice.getAxis()],
                              slice.getStep()));
  op->getResult(0).setType(slice.getType());
  for (Operation* user : llvm::to_vector(op->getUsers())) {
    user->replaceAllUsesWith(op);
    user->erase();
  }
}

} // namespace

void narrow(ModuleOp module) {
  for (EntryOp entry : module.getOps<EntryOp>()) {
    // Only ops after the current one are erased.
    const auto ops = llvm::to_vector(llvm::make_pointer_range(*entry.getBody()));
    for (Operation* op : llvm::reverse(ops)) narrow(op);
  }
}

} // namespace fhc
