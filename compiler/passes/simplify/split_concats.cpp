// A concat is a tree of branches within one kernel, and LLVM's register allocator takes quadratic time over
// a kernel with hundreds of them. So a concat of many parts is stored instead, by a kernel for every few
// parts.
#include "compiler/ir/build.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

constexpr size_t max_fused_parts = 64;
constexpr size_t parts_in_update = 16;

void split_concat(ConcatOp op) {
  if (op.getInputs().size() <= max_fused_parts) return;
  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  const SmallVector<Value> parts(op.getInputs());
  Value whole = graph.create<UndefinedOp>(type_of(op));
  Dim start = 0;
  for (size_t first = 0; first < parts.size(); first += parts_in_update) {
    const Value patch =
        graph.concat(ArrayRef(parts).drop_front(first).take_front(parts_in_update), op.getAxis());
    whole = graph.update(whole, patch, op.getAxis(), start);
    start = start + shape_of(patch)[op.getAxis()];
  }
  op.replaceAllUsesWith(whole);
  op.erase();
}

} // namespace

void split_concats(ModuleOp module) { module.walk(split_concat); }

} // namespace fhc
