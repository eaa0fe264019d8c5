// Backpropagation through time: the gradient of a scan is a scan the other way. The forward scan keeps what
// it carried into each step. The backward one computes the step again from that, and differentiates it. It
// carries the gradients of the carried values, and the running sums for the values that the body takes from
// outside.
#include "compiler/ir/properties.h"
#include "compiler/passes/autodiff/backward.h"

namespace fhc {
namespace {

/// Copies one step to the builder's place.
SmallVector<Value> copy_step(OpBuilder& builder, ScanOp op, mlir::ValueRange arguments,
                             SmallVector<Operation*>& copies) {
  mlir::IRMapping mapping;
  mapping.map(op.getBody()->getArguments(), arguments);
  for (Operation& inner : op.getBody()->without_terminator()) copies.push_back(builder.clone(inner, mapping));
  return llvm::map_to_vector(op.getYielded(), [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// Makes the same scan, with what each step was given as further results.
ScanOp with_history(OpBuilder& builder, ScanOp op) {
  const OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  return create_scan(builder, op.getLoc(), llvm::to_vector(op.getInputs()), op.getCarried(), op.getReverse(),
                     [&](mlir::ValueRange arguments) {
                       SmallVector<Operation*> copies;
                       SmallVector<Value> yields = copy_step(builder, op, arguments, copies);
                       llvm::append_range(yields, arguments.take_front(op.getCarried()));
                       return yields;
                     });
}

/// Gives the numbers of the inputs that get a gradient, in the order of the backward scan's results, and how
/// many of these it carries.
std::pair<SmallVector<size_t>, size_t> find_targets(ScanOp op, const Backward::Step& step) {
  const size_t carried = op.getCarried();
  SmallVector<size_t> targets;
  for (size_t i = 0; i < carried; ++i)
    if (is_float(type_of(op.getInputs()[i]).dtype)) targets.push_back(i);
  for (size_t i = op.getNumOperands(); i < step.inputs.size(); ++i)
    if (step.wants(i)) targets.push_back(i);
  const size_t backward_carried = targets.size();
  for (size_t i = carried; i < op.getNumOperands(); ++i)
    if (step.wants(i)) targets.push_back(i);
  return {targets, backward_carried};
}

} // namespace

llvm::LogicalResult differentiate_scan(ScanOp op, Backward::Step& step) {
  const size_t carried = op.getCarried();
  const size_t operand_count = op.getNumOperands();
  const SmallVector<Value> inputs = inputs_of(op);

  const auto [targets, backward_carried] = find_targets(op, step);
  SmallVector<Value> operands;
  for (const size_t i : ArrayRef(targets).take_front(backward_carried))
    operands.push_back(i < carried && step.gradients[i] ? step.gradients[i]
                                                        : step.graph.zeros(type_of(inputs[i])));
  ScanOp forward = with_history(step.builder, op);
  step.pass.replace_when_finished(op, forward);
  llvm::append_range(operands, forward.getResults().take_back(carried));
  llvm::append_range(operands, op.getInputs().drop_front(carried));
  for (const Value gradient : ArrayRef(step.gradients).drop_front(carried))
    if (gradient) operands.push_back(gradient);

  bool succeeded = true;
  ScanOp backward = create_scan(
      step.builder, op.getLoc(), operands, backward_carried, !op.getReverse(),
      [&](mlir::ValueRange arguments) {
        const mlir::ValueRange given = arguments.slice(backward_carried, operand_count);
        SmallVector<Operation*> copies;
        const SmallVector<Value> yields = copy_step(step.builder, op, given, copies);
        const auto variables =
            llvm::map_to_vector(targets, [&](size_t i) { return i < operand_count ? given[i] : inputs[i]; });

        Backward pass(step.builder, copies, variables);
        for (size_t slot = 0; slot < backward_carried; ++slot)
          pass.seed(targets[slot] < carried ? yields[targets[slot]] : variables[slot], arguments[slot]);
        size_t next = backward_carried + operand_count;
        for (size_t i = carried; i < yields.size(); ++i)
          if (step.gradients[i]) pass.seed(yields[i], arguments[next++]);
        succeeded = pass.run().succeeded();
        const auto gradients =
            llvm::map_to_vector(variables, [&](Value variable) { return pass.gradient_or_zeros(variable); });
        pass.finish();
        return gradients;
      });
  for (const auto [i, result] : llvm::zip(targets, backward.getResults()))
    step.give(i, [&] { return result; });
  return mlir::success(succeeded);
}

} // namespace fhc
