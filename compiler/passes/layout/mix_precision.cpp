// Mixed precision, for `train.precision = "bf16"`. In an entry with a backward pass, the operands of every
// matmul and attention are rounded to bf16, while sums, other ops, the weights and the optimizer stay in f32:
//
//   contract(x, w)   becomes   contract(f32(bf16(x)), f32(bf16(w))) {compute = bf16}
//
// The roundings are ordinary ops, so every back end and the evaluator compute the same. A GPU's generators
// see 16-bit operands behind them, and multiply those on tensor cores.
#include "compiler/analysis/operands.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// The rounding goes beneath transposes and reshapes, so that the forward and the backward pass share it.
Value rounded_to_bf16(OpBuilder& builder, Value value) {
  SmallVector<Operation*> views;
  if (!storage_of(value).quantized)
    for (; llvm::isa_and_present<TransposeOp, ReshapeOp>(value.getDefiningOp());
         value = views.back()->getOperand(0))
      views.push_back(value.getDefiningOp());
  GraphBuilder graph(builder, value.getLoc());
  value = graph.convert(value, DType::bf16);
  for (Operation* view : llvm::reverse(views)) {
    Operation* copy = builder.clone(*view);
    copy->setOperand(0, value);
    value = copy->getResult(0);
    value.setType(graph.type({DType::bf16, shape_of(value)}));
  }
  return value;
}

void compute_in_bf16(auto op, std::initializer_list<unsigned> operands) {
  if (type_of(op->getOperand(0)).dtype != DType::f32) return;
  OpBuilder builder(op);
  for (const unsigned number : operands)
    if (const Value operand = op->getOperand(number); storage_of(operand).dtype != DType::bf16)
      op->setOperand(
          number, GraphBuilder(builder, op.getLoc()).convert(rounded_to_bf16(builder, operand), DType::f32));
  op.setCompute(Compute::bf16);
}

} // namespace

void mix_precision(ModuleOp module) {
  if (option_of(module, "train.precision") != "bf16") return;
  for (EntryOp entry : module.getOps<EntryOp>()) {
    if (!entry.getDifferentiated()) continue;
    entry.walk([](ContractOp op) {
      if (!is_quantized(op)) compute_in_bf16(op, {0, 1});
    });
    entry.walk([](AttentionOp op) { compute_in_bf16(op, {0, 1, 2}); });
    entry.walk([](AttentionGradOp op) { compute_in_bf16(op, {0, 1, 2, 4}); });
  }
}

} // namespace fhc
