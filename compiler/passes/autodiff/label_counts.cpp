#include "compiler/passes/autodiff/label_counts.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "runtime/session/tables.h"

namespace fhc {
namespace {

std::string count_name(size_t number) { return "(count " + std::to_string(number) + ")"; }

} // namespace

llvm::DenseSet<Value> values_that_see_data(EntryOp entry) {
  llvm::DenseSet<Value> found;
  const auto sees_data = [&](Value value) { return found.contains(value); };
  for (Operation& op : *entry.getBody())
    if (isa<InputOp>(op) || llvm::any_of(inputs_of(&op), sees_data)) found.insert_range(op.getResults());
  return found;
}

LabelCounts::LabelCounts(EntryOp entry) : entry_(entry) {
  const auto inputs = entry.getOps<InputOp>();
  if (inputs.empty() || shape_of(*inputs.begin()).empty()) return;
  rows_ = shape_of(*inputs.begin())[0];
  const llvm::DenseSet<Value> sees_data = values_that_see_data(entry);
  for (Operation& op : *entry.getBody())
    if (attrs::counts_labels.is_on(&op) && sees_data.contains(op.getResult(0)))
      counts_.push_back(op.getResult(0));
}

Value LabelCounts::rows(GraphBuilder& graph) const {
  return graph.convert(graph.create<SizeOp>({fh::i64, {}}, DimAttr::get(entry_->getContext(), rows_)),
                       fh::f64);
}

void LabelCounts::add_counting_entry(StringRef name) const {
  OpBuilder builder = begin_entry(entry_->getParentOfType<ModuleOp>(), entry_->getLoc(), name);
  mlir::IRMapping copies;
  for (Operation& op : entry_->getRegion(0).front())
    if (!is_exit(&op)) builder.clone(op, copies);
  GraphBuilder graph(builder, entry_->getLoc());
  for (const auto [number, count] : llvm::enumerate(counts_)) {
    const Value exact = graph.convert(copies.lookup(count).getDefiningOp()->getOperand(0), fh::f64);
    OutputOp::create(builder, count.getLoc(), count_name(number),
                     graph.map(Function::div, {exact, rows(graph)}));
  }
  // Otherwise a backward pass would be derived, only to be dropped.
  erase_dead_ops(*builder.getBlock());
}

void LabelCounts::take_as_inputs(OpBuilder& builder, mlir::IRMapping& copies) const {
  GraphBuilder graph(builder, entry_->getLoc());
  for (const auto [number, count] : llvm::enumerate(counts_)) {
    const Value per_row = graph.create<InputOp>({fh::f64, {}}, count_name(number), PlaceAttr());
    copies.map(count, graph.convert(graph.map(Function::mul, {per_row, rows(graph)}), type_of(count).dtype));
  }
}

void add_counted_evaluation(ModuleOp module) {
  EntryOp evaluate = entry_with(Role::evaluate, module);
  if (!evaluate) return;
  const LabelCounts counts(evaluate);
  if (counts.empty()) return;
  counts.add_counting_entry(fh::host::label_counts_entry);

  OpBuilder builder = begin_entry(module, evaluate.getLoc(), fh::host::counted_evaluation_entry);
  mlir::IRMapping copies;
  for (InputOp input : evaluate.getOps<InputOp>()) builder.clone(*input, copies);
  counts.take_as_inputs(builder, copies);
  for (Operation& op : *evaluate.getBody())
    if (is_exit(&op) || !copies.contains(op.getResult(0))) builder.clone(op, copies);
}

} // namespace fhc
