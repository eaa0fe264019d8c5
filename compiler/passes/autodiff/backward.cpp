#include "compiler/passes/autodiff/backward.h"

#include "compiler/ir/properties.h"

namespace fhc {
namespace {

/// Lists the inputs through which a gradient can pass.
SmallVector<Value> differentiable_inputs(Operation* op) {
  if (isa<StopGradientOp>(op)) return {};
  if (isa<CustomGradientOp>(op)) return op->getOperands().drop_front();
  if (auto recompute = dyn_cast<RecomputeOp>(op)) return {recompute.getOutput()};
  return inputs_of(op);
}

} // namespace

Backward::Backward(OpBuilder& builder, SmallVector<Operation*> ops, mlir::ValueRange variables)
    : builder_(builder), ops_(std::move(ops)), active_(llvm::from_range, variables) {
  for (Operation* op : ops_) {
    if (llvm::none_of(differentiable_inputs(op), [&](Value input) { return is_active(input); })) continue;
    // A tensor that is always empty has no gradient, and no place that a rule could slice or scatter to.
    for (const Value result : op->getResults())
      if (is_float(type_of(result).dtype) && type_of(result).max_bytes() > 0) active_.insert(result);
  }
}

void Backward::seed(Value value, Value gradient) {
  if (!gradient || !is_active(value)) return;
  Value& whole = sums_[value].whole;
  whole = whole ? GraphBuilder(builder_, value.getLoc()).map(Function::add, {whole, gradient}) : gradient;
}

void Backward::Step::give(size_t input, function_ref<Value()> gradient) {
  if (!wants(input)) return;
  pass.seed(inputs[input], gradient());
  pass.sums_[inputs[input]].is_masked |= is_masked;
}

void Backward::Step::give_part(int64_t axis, const Dim& start, Value gradient) {
  Sum& sum = pass.sums_[inputs[0]];
  sum.parts.push_back({axis, start, gradient});
  sum.is_masked |= is_masked;
}

/// Takes out parts that follow one another along one axis, and fills the gaps between them with zeros.
Value Backward::join_parts(const fh::Type& type, SmallVector<Part, 0>& parts) {
  const int64_t axis = parts.front().axis;
  GraphBuilder graph(builder_, parts.front().gradient.getLoc());
  SmallVector<Value> pieces;
  Dim covered = 0;
  const auto fill_to = [&](const Dim& end) {
    if (end != covered) pieces.push_back(graph.zeros(type.with_extent(axis, end - covered)));
  };
  llvm::erase_if(parts, [&](const Part& part) {
    if (part.axis != axis || (!pieces.empty() && (part.start - covered).min() < 0)) return false;
    fill_to(part.start);
    pieces.push_back(part.gradient);
    covered = part.start + shape_of(part.gradient)[axis];
    return true;
  });
  fill_to(type.shape[axis]);
  return graph.concat(pieces, axis);
}

Value Backward::gradient(Value value) {
  SmallVector<Part, 0> parts = std::exchange(sums_[value].parts, {});
  // An insertion sort keeps parts with equal starts in order, and with them the order of the sum.
  for (auto* next = parts.begin(); next != parts.end(); ++next) {
    const auto is_earlier = [](const Part& a, const Part& b) { return a.start.max() < b.start.max(); };
    std::rotate(std::upper_bound(parts.begin(), next, *next, is_earlier), next, next + 1);
  }
  while (!parts.empty()) seed(value, join_parts(type_of(value), parts));
  return sums_[value].whole;
}

Value Backward::gradient_or_zeros(Value value) {
  const Value found = gradient(value);
  return found ? found : GraphBuilder(builder_, value.getLoc()).zeros(type_of(value));
}

/// Rematerialisation (gradient checkpointing): copies the ops between the block's input and its output, so
/// that their rules read the copies' values.
void Backward::recompute(RecomputeOp op) {
  llvm::DenseSet<Value> needed = {op.getOutput()};
  SmallVector<Operation*> between;
  for (Operation* earlier : llvm::reverse(ArrayRef(ops_.begin(), llvm::find(ops_, op)))) {
    if (earlier == op.getInput().getDefiningOp()) break;
    if (llvm::none_of(earlier->getResults(), [&](Value result) { return needed.contains(result); })) continue;
    needed.insert_range(inputs_of(earlier));
    between.push_back(earlier);
  }
  mlir::IRMapping copies;
  copies.map(op.getInput(),
             GraphBuilder(builder_, op.getLoc()).create<BarrierOp>(type_of(op.getInput()), op.getInput()));
  for (Operation* inner : llvm::reverse(between))
    if (llvm::any_of(inputs_of(inner), [&](Value input) { return copies.contains(input); }))
      recomputed_.map(inner, builder_.clone(*inner, copies));
}

llvm::LogicalResult Backward::run() {
  for (Operation* op : llvm::reverse(ops_)) {
    if (llvm::none_of(differentiable_inputs(op), [&](Value input) { return is_active(input); })) continue;
    Step step{*this, builder_, {builder_, op->getLoc()}, inputs_of(op), {}, false};
    for (const Value result : op->getResults()) {
      step.gradients.push_back(gradient(result));
      step.is_masked |= sums_[result].is_masked;
    }
    if (llvm::all_of(step.gradients, [](Value gradient) { return !gradient; })) continue;
    if (auto block = dyn_cast<RecomputeOp>(op)) recompute(block);
    if (failed(apply_rule(recomputed_.lookupOrDefault(op), step))) return mlir::failure();
  }
  return mlir::success();
}

void Backward::finish() {
  for (const auto& [old, replacement] : replacements_) {
    old->replaceAllUsesWith(replacement->getResults().take_front(old->getNumResults()));
    old->erase();
  }
}

} // namespace fhc
