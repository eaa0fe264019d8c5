// Reverse-mode automatic differentiation (autodiff): replaces each fh.grad by a backward graph of ordinary
// ops. For loss = sum(x W^T), the gradient of W becomes a contraction of a tensor of ones with x. The rules
// are in rules.cpp, map_rules.cpp, attention_rule.cpp and scan_rule.cpp.
#include "compiler/ir/backward_marks.h"
#include "compiler/ir/names.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/autodiff/backward.h"
#include "compiler/passes/autodiff/cheap_values.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// Lists the ops that run before `op`, in its own block and in those around it.
SmallVector<Operation*> ops_before(Operation* op) {
  SmallVector<Operation*> ops;
  for (; !isa<EntryOp>(op); op = op->getParentOp())
    for (Operation* earlier = op->getPrevNode(); earlier != nullptr; earlier = earlier->getPrevNode())
      ops.push_back(earlier);
  std::reverse(ops.begin(), ops.end());
  return ops;
}

void decompose_in_place(AttentionOp op) {
  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  op.replaceAllUsesWith(decompose(graph, op));
  op.erase();
}

/// The tiled backward pass gives no gradient for a mask, a term or a sink. The first two are as large as the
/// scores, which that pass exists not to store.
void decompose_where_an_option_learns(GradOp request) {
  OpBuilder builder(request);
  const SmallVector<Operation*> ops = ops_before(request);
  const Backward pass(builder, ops, request.getVariables());
  // All are found before any is replaced, since the result of one may be an option of another.
  SmallVector<AttentionOp> found;
  for (Operation* outer : ops)
    outer->walk([&](AttentionOp op) {
      // Within a scan the pass does not know yet what is active.
      const auto learns = [&](Value option) {
        return is_float(type_of(option).dtype) && (op != outer ? !splat_of(option) : pass.is_active(option));
      };
      if (llvm::any_of(op.getOptions(), learns)) found.push_back(op);
    });
  llvm::for_each(found, decompose_in_place);
}

/// Counts the ops that run before the request, including those in the bodies of scans.
int64_t count_ops_before(GradOp request) {
  int64_t count = 0;
  for (Operation* outer : ops_before(request)) outer->walk([&](Operation*) { ++count; });
  return count;
}

llvm::LogicalResult answer(GradOp request) {
  // Each gradient of a gradient multiplies the ops, which the DSL's own count does not see.
  using fh::rules::max_ops;
  if (count_ops_before(request) > max_ops)
    return request.emitError("with its earlier gradients, the model has over ") << max_ops << " ops";
  decompose_where_an_option_learns(request);
  OpBuilder builder(request);
  const SmallVector<Operation*> forward = ops_before(request);
  Operation* const last_forward = request->getPrevNode();
  Backward pass(builder, forward, request.getVariables());
  pass.seed(request.getLoss(), GraphBuilder(builder, request.getLoc()).full(type_of(request.getLoss()), 1));
  if (failed(pass.run())) return mlir::failure();

  for (auto [variable, result] : llvm::zip(request.getVariables(), request.getResults())) {
    if (auto read = variable.getDefiningOp<ReadOp>(); read && !pass.gradient(variable))
      mlir::emitWarning(read.getLoc(), "the loss does not depend on '")
          << read.getVariable() << "', so its gradient is zero";
    result.replaceAllUsesWith(pass.gradient_or_zeros(variable));
  }
  for (Operation* op = request->getPrevNode(); op != nullptr && op != last_forward; op = op->getPrevNode())
    op->walk(mark_as_backward);
  // On a GPU, computing values again would cost further launches.
  if (!is_for_gpu(request)) recompute_cheap_values(forward, request);
  request.erase();
  pass.finish();
  return mlir::success();
}

/// Finds the first request in the order of execution.
GradOp next_request(EntryOp entry) {
  GradOp found;
  entry.walk([&](GradOp request) { return found = request, mlir::WalkResult::interrupt(); });
  return found;
}

} // namespace

void decompose_attention(ModuleOp module) { module.walk(decompose_in_place); }

llvm::LogicalResult differentiate(ModuleOp module) {
  for (EntryOp entry : module.getOps<EntryOp>()) {
    if (next_request(entry)) {
      entry.setDifferentiated(true);
      note_layers(entry);
    }
    for (NameOp marker : names_in(entry)) marker.erase();
    while (const GradOp request = next_request(entry))
      if (failed(answer(request))) return mlir::failure();
    entry.walk([](Operation* op) {
      if (!isa<StopGradientOp, RecomputeOp, CustomGradientOp>(op)) return;
      op->getResult(0).replaceAllUsesWith(op->getOperand(0));
      op->erase();
    });
  }
  return mlir::success();
}

} // namespace fhc
