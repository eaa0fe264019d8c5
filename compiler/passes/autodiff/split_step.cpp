#include "compiler/passes/autodiff/split_step.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/autodiff/label_counts.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringSet.h>
#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

class StepSplitter {
public:
  StepSplitter(EntryOp train, StringRef asker)
      : asker_(asker), train_(train), batch_(find_batch()), counts_(train) {
    find_means();
    for (Operation& op : *train_.getBody()) {
      if (auto write = dyn_cast<WriteOp>(op)) need(write, "the state '" + write.getVariable().str() + "'");
      if (auto output = dyn_cast<OutputOp>(op);
          output && llvm::is_contained({"loss", "rate", "gradient_norm"}, output.getName()))
        need(output, "the output '" + output.getName().str() + "'");
    }
    means_.remove_if([&](const auto& mean) { return !is_needed_.contains(mean.first); });
  }

  void add_gradients_entry() {
    OpBuilder builder = begin("train.gradients");
    mlir::IRMapping copies;
    for (InputOp input : train_.getOps<InputOp>()) builder.clone(*input, copies);
    const Value first_row =
        GraphBuilder(builder, train_.getLoc()).create<InputOp>({fh::i32, {}}, "train.first_row", PlaceAttr());
    counts_.take_as_inputs(builder, copies);
    for (Operation& op : *train_.getBody())
      if (!isa<InputOp, OutputOp, WriteOp>(op) && !copies.contains(op.getResult(0)))
        builder.clone(op, copies);
    for (const auto& [value, name] : means_)
      OutputOp::create(builder, value.getLoc(), name, copies.lookup(value));
    builder.getBlock()->walk([&](IotaOp iota) {
      if (attrs::counts_draws.is_on(iota)) skip_draws(iota, first_row);
    });
  }

  void add_counts_entry() const {
    if (!counts_.empty()) counts_.add_counting_entry("train.counts");
  }

  void add_update_entry() {
    OpBuilder builder = begin("train.update");
    mlir::IRMapping copies;
    for (const auto& [value, name] : means_)
      copies.map(value, InputOp::create(builder, value.getLoc(), value.getType(), name, PlaceAttr()));
    for (Operation& op : *train_.getBody())
      if (update_.contains(&op)) builder.clone(op, copies);
  }

private:
  OpBuilder begin(StringRef name) {
    return begin_entry(train_->getParentOfType<ModuleOp>(), train_.getLoc(), name);
  }

  [[noreturn]] void refuse(Operation* where, const std::string& reason) const {
    throw std::runtime_error(source_line(where->getLoc()) + asker_ + " cannot share a step out: " + reason);
  }

  fh::Symbol find_batch() {
    SmallVector<fh::Symbol> symbols;
    for (InputOp input : train_.getOps<InputOp>()) {
      const Shape& shape = shape_of(input);
      if (!shape.empty()) collect_symbols(shape[0], symbols);
      if (shape.empty() || symbols.size() != 1 || shape[0] != Dim(symbols[0]))
        refuse(input, "the first axis of '" + input.getName().str() + "' must be the batch, a run-time size");
    }
    if (symbols.empty()) refuse(train_, "the entry 'train' has no input");
    return symbols[0];
  }

  /// Finds the losses, and their gradients with respect to what is the same for all rows.
  void find_means() {
    llvm::StringSet<> names;
    const auto add = [&](Value value, std::string name) {
      if (means_.contains(value)) return;
      if (!names.insert(name).second) name += "#" + std::to_string(means_.size());
      means_[value] = name;
    };
    for (OutputOp output : train_.getOps<OutputOp>())
      if (output.getName() == "loss") add(output.getValue(), "loss");
    if (means_.empty()) refuse(train_, "the entry 'train' has no output 'loss'");

    const llvm::DenseSet<Value> sees_data = values_that_see_data(train_);
    for (Operation& op : *train_.getBody()) {
      if (!isa<GradOp>(op)) continue;
      add(op.getOperand(0), "loss");
      for (const auto [variable, gradient] : llvm::zip(op.getOperands().drop_front(), op.getResults())) {
        if (sees_data.contains(variable) || !llvm::all_of(shape_of(gradient), std::mem_fn(&Dim::is_static)))
          continue;
        auto read = variable.getDefiningOp<ReadOp>();
        add(gradient, read ? "grad." + read.getVariable().str() : "grad");
      }
    }
  }

  /// Puts an op into the update, with all that lies between it and the means.
  void need(Operation* root, const std::string& what) {
    update_.insert(root);
    for (SmallVector<Operation*> pending{root}; !pending.empty();)
      for (const Value value : inputs_of(pending.pop_back_val())) {
        is_needed_.insert(value);
        if (means_.contains(value)) continue;
        Operation* source = value.getDefiningOp();
        if (isa<InputOp>(source))
          refuse(root, what + " depends on the batch other than through a loss or its gradients");
        if (update_.insert(source).second) pending.push_back(source);
      }
  }

  /// Gives each row the random numbers that it has in the whole batch.
  void skip_draws(IotaOp counters, Value first_row) const {
    const Dim count = shape_of(counters)[0], per_row = count.with(batch_.name, 1);
    if (per_row == count) return;
    OpBuilder builder(counters);
    GraphBuilder graph(builder, counters.getLoc());
    const Value size = graph.create<SizeOp>({fh::i64, {}}, DimAttr::get(builder.getContext(), per_row));
    const Value skipped = graph.map(Function::mul, {first_row, graph.convert(size, fh::i32)});
    counters.replaceAllUsesWith(
        graph.map(Function::add, {graph.range(0, count), graph.broadcast(skipped, {count})}));
  }

  std::string asker_;
  EntryOp train_;
  fh::Symbol batch_;
  LabelCounts counts_;
  llvm::MapVector<Value, std::string> means_; ///< These are means over the rows, each with its name.
  llvm::DenseSet<Value> is_needed_;
  llvm::DenseSet<Operation*> update_;
};

} // namespace

void split_step(ModuleOp module, StringRef asker) {
  const EntryOp train = entry_with(Role::train, module);
  if (!train) throw std::runtime_error(asker.str() + " is for training, but the model has no entry 'train'");
  StepSplitter splitter(train, asker);
  splitter.add_counts_entry();
  splitter.add_gradients_entry();
  splitter.add_update_entry();
}

} // namespace fhc
