// The gradient of attention. The tiled backward pass computes the scores again, so it needs their modifier,
// and that one's slope. For `50 tanh(s / 50)` the slope `1 - tanh(s / 50)^2` follows from the usual rules.
#include "compiler/passes/autodiff/backward.h"

namespace fhc {
namespace {

void yield_slope(mlir::Block& modifier) {
  auto yield = cast<YieldOp>(modifier.getTerminator());
  const Value score = modifier.getArgument(0);
  const Value modified = yield.getOperand(0);
  OpBuilder builder(yield);
  Backward pass(builder, llvm::to_vector(llvm::make_pointer_range(modifier.without_terminator())), score);
  pass.seed(modified, GraphBuilder(builder, yield.getLoc()).full(type_of(modified), 1));
  // Every element-wise op has a rule.
  (void)pass.run();
  yield.getValuesMutable().append(pass.gradient_or_zeros(score));
}

} // namespace

void differentiate_attention(AttentionOp op, Backward::Step& step) {
  auto backward = AttentionGradOp::create(
      step.builder, op.getLoc(), op.getQueries().getType(), op.getKeys().getType(), op.getValues().getType(),
      op.getQueries(), op.getKeys(), op.getValues(), op, step.gradients[0], op.getOptions(), op.getCausal(),
      op.getWindow(), op.getScaleAttr(), op.getHasSinks(), op.getCompute());
  mlir::IRMapping copies;
  op.getRegion().cloneInto(&backward.getRegion(), copies);
  if (mlir::Block* modifier = backward.getModifier()) yield_slope(*modifier);
  for (const mlir::OpResult result : backward->getResults())
    step.give(result.getResultNumber(), [&] { return result; });
}

} // namespace fhc
