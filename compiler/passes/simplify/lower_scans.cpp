// A scan becomes a loop whose counter is a run-time size. Its elements are then slices and its outputs
// updates, which fuse like any others: a step reads its sequences and writes its outputs in place.
#include "compiler/ir/build.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// The counter is named by its depth and bound, so that equal loops give equal kernels.
Dim counter_of(ScanOp scan, const Dim& count) {
  int depth = 0;
  for (Operation* outer = scan->getParentOp(); !isa<EntryOp>(outer); outer = outer->getParentOp()) ++depth;
  return Dim(fh::Symbol{fh::text("step.", depth, '.', count.max()), 0, count.max() - 1});
}

/// Emits the step at `position`. `values` are the carried ones, and then the stacks for the results in
/// `kept`.
SmallVector<Value> emit_step(OpBuilder& builder, ScanOp scan, const Dim& position, mlir::ValueRange values,
                             ArrayRef<unsigned> kept) {
  GraphBuilder graph(builder, scan.getLoc());
  const size_t carried = scan.getCarried();
  mlir::IRMapping mapping;
  for (const auto [i, argument] : llvm::enumerate(scan.getBody()->getArguments()))
    mapping.map(argument, i < carried ? values[i]
                                      : graph.reshape(graph.slice(scan.getInputs()[i], 0, position, 1),
                                                      shape_of(argument)));

  SmallVector<Value> next(values);
  const auto put = [&](size_t slot, Value value) {
    next[slot] =
        graph.update(next[slot], graph.reshape(value, joined(Shape{1}, shape_of(value))), 0, position);
  };
  // What a step was given is saved first, so that its new value may then overwrite it.
  for (const auto [slot, result] : llvm::enumerate(kept))
    if (const Value given = mapping.lookupOrNull(scan.getYielded()[result])) put(carried + slot, given);
  for (Operation& inner : scan.getBody()->without_terminator()) builder.clone(inner, mapping);
  for (size_t i = 0; i < carried; ++i) next[i] = mapping.lookupOrDefault(scan.getYielded()[i]);
  for (const auto [slot, result] : llvm::enumerate(kept))
    if (next[carried + slot] == values[carried + slot])
      put(carried + slot, mapping.lookupOrDefault(scan.getYielded()[result]));
  return next;
}

void lower(ScanOp scan) {
  OpBuilder builder(scan);
  GraphBuilder graph(builder, scan.getLoc());
  const size_t carried = scan.getCarried();
  const Dim count = shape_of(scan.getInputs()[carried])[0];
  SmallVector<Value> values(scan.getInputs().take_front(carried));
  SmallVector<Value> replaced(scan.getResults().take_front(carried));
  SmallVector<unsigned> kept;
  for (const mlir::OpResult result : scan.getResults().drop_front(carried)) {
    if (result.use_empty()) continue;
    kept.push_back(result.getResultNumber());
    replaced.push_back(result);
    // On a GPU, filling what the loop will overwrite would take a launch wave.
    values.push_back(is_for_gpu(scan) && count.max() > 1 ? graph.create<UndefinedOp>(type_of(result))
                                                         : graph.zeros(type_of(result)));
  }

  if (count == 1) {
    values = emit_step(builder, scan, 0, values, kept);
  } else if (count.max() > 0 && !values.empty()) {
    const Dim counter = counter_of(scan, count);
    auto loop = LoopOp::create(builder, scan.getLoc(), values, count, counter);
    mlir::Block* body = builder.createBlock(&loop.getRegion());
    for (const Value value : values) body->addArgument(value.getType(), value.getLoc());
    const Dim position = scan.getReverse() ? count - 1 - counter : counter;
    YieldOp::create(builder, scan.getLoc(), emit_step(builder, scan, position, body->getArguments(), kept));
    values.assign(loop.result_begin(), loop.result_end());
  }
  for (auto [old, value] : llvm::zip(replaced, values)) old.replaceAllUsesWith(value);
  scan.erase();
}

} // namespace

void lower_scans(ModuleOp module) { module.walk(lower); }

} // namespace fhc
