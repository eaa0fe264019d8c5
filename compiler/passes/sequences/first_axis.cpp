#include "compiler/passes/sequences/first_axis.h"

#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"

namespace fhc {
namespace {

SmallVector<int64_t> shifted(ArrayRef<int64_t> axes) {
  return llvm::map_to_vector(axes, [](int64_t axis) { return axis + 1; });
}

void shift_axes(Operation* op, bool is_input_common) {
  if (auto slice = dyn_cast<SliceOp>(op)) slice.setAxis(slice.getAxis() + 1);
  if (auto concat = dyn_cast<ConcatOp>(op)) concat.setAxis(concat.getAxis() + 1);
  if (auto reduce = dyn_cast<ReduceOp>(op)) reduce.setAxes(shifted(reduce.getAxes()));
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    SmallVector<int64_t> permutation = shifted(transpose.getPermutation());
    permutation.insert(permutation.begin(), 0);
    transpose.setPermutation(permutation);
  }
  if (auto gather = dyn_cast<GatherOp>(op); gather && !is_input_common) {
    gather.setAxis(gather.getAxis() + 1);
    gather.setBatchRank(gather.getBatchRank() + 1);
  }
}

} // namespace

bool can_gain_first_axis(Operation* op, IsCommon is_common) {
  if (auto gather = dyn_cast<GatherOp>(op);
      gather && is_common(gather.getInput()) && (gather.getAxis() != 0 || gather.getBatchRank() != 0))
    return false;
  return symbols_under(op).empty() && isa<MapOp, ConvertOp, BroadcastOp, ReshapeOp, TransposeOp, SliceOp,
                                          ConcatOp, ReduceOp, GatherOp, TopKOp, ContractOp>(op);
}

void clone_with_first_axis(OpBuilder& builder, Operation* op, const Dim& extent, IsCommon is_common,
                           mlir::IRMapping& copies) {
  GraphBuilder graph(builder, op->getLoc());
  const auto longer = [&](const Shape& shape) { return joined(Shape{extent}, shape); };
  SmallVector<Value> operands;
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    const Value given = operand.get();
    const bool may_stay_common = isa<GatherOp>(op) ? operand.getOperandNumber() == 0
                                                   : isa<ContractOp>(op) && operand.getOperandNumber() == 1 &&
                                                         type_of(given).rank() == 2;
    const Value copy = copies.lookupOrDefault(given);
    operands.push_back(is_common(given) && !may_stay_common ? graph.broadcast(copy, longer(shape_of(given)))
                                                            : copy);
  }
  const Value result = op->getResult(0);
  if (isa<BroadcastOp>(op)) {
    const Shape& shape = shape_of(op->getOperand(0));
    operands[0] =
        graph.reshape(operands[0], longer(joined(Shape(shape_of(result).size() - shape.size(), 1), shape)));
  }
  Operation* copy = builder.clone(*op, copies);
  copy->setOperands(operands);
  copy->getResult(0).setType(graph.type({type_of(result).dtype, longer(shape_of(result))}));
  shift_axes(copy, is_common(op->getOperand(0)));
}

} // namespace fhc
