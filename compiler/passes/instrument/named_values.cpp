#include "compiler/passes/instrument/named_values.h"

#include "compiler/ir/names.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/autodiff/backward.h"
#include "runtime/diagnostics/trace.h"

#include <llvm/ADT/SetVector.h>

#include <set>

namespace fhc {
namespace {

struct Traced {
  Value variable() const { return probe ? probe : value; }

  std::string name;
  Value value;
  mlir::Location location;
  Value probe = {}; ///< For a value in a scan, this is what `add_probe` gave.
  bool is_gradient = false;
};

fh::Type stacked(ScanOp scan, const fh::Type& step) {
  return {step.dtype, joined(Shape{shape_of(scan.getInputs()[scan.getCarried()])[0]}, step.shape)};
}

/// Makes zeros outside all scans, and passes them into `block` as a sequence whose elements have `type`.
/// `whole` gets the outermost tensor, which holds the zeros of all the steps.
Value zeros_within(mlir::Block* block, const fh::Type& type, OpBuilder& outside, Value& whole) {
  auto scan = dyn_cast<ScanOp>(block->getParentOp());
  GraphBuilder graph(outside, block->getParentOp()->getLoc());
  if (!scan) return whole = graph.create<BarrierOp>(type, graph.full(type, -0.0));
  outside.setInsertionPoint(scan);
  scan.getInputsMutable().append(zeros_within(scan->getBlock(), stacked(scan, type), outside, whole));
  return block->addArgument(graph.type(type), scan.getLoc());
}

/// Adds a sequence of zeros to a value in a scan. The gradient of that is the value's, stacked.
Value add_probe(NameOp marker) {
  OpBuilder builder(marker);
  Value probe;
  const Value zeros = zeros_within(marker->getBlock(), type_of(marker), builder, probe);
  Value value = marker.getInput();
  builder.setInsertionPointAfterValue(value);
  const Value sum = GraphBuilder(builder, marker.getLoc()).map(Function::add, {value, zeros});
  value.replaceAllUsesExcept(sum, sum.getDefiningOp());
  return probe;
}

/// Makes the named value an output of its scan, and moves the name to that.
void hoist(NameOp marker, ScanOp scan) {
  OpBuilder builder(scan);
  cast<YieldOp>(scan.getBody()->getTerminator()).getValuesMutable().append(marker.getInput());
  SmallVector<mlir::Type> types(scan.getResultTypes());
  types.push_back(TensorType::get(builder.getContext(), stacked(scan, type_of(marker))));
  auto wider =
      ScanOp::create(builder, scan.getLoc(), types, scan.getInputs(), scan.getCarried(), scan.getReverse());
  wider.getRegion().takeBody(scan.getRegion());
  scan->replaceAllUsesWith(wider.getResults().drop_back());
  scan.erase();
  marker->moveAfter(wider);
  marker.getInputMutable().set(wider.getResults().back());
  marker->getResult(0).setType(types.back());
}

/// Calls `visit` on `value` and each that it depends on, and goes on past it if that returns true.
void visit_origins(Value value, function_ref<bool(Value)> visit) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    if (!visit(reached[i])) continue;
    reached.insert_range(inputs_of(reached[i].getDefiningOp()));
  }
}

class Exposure {
public:
  explicit Exposure(EntryOp entry) : entry_(entry) {}

  SmallVector<OutputOp> run() {
    hoist_names();
    for (Operation& op : llvm::make_early_inc_range(*entry_.getBody())) {
      if (auto marker = dyn_cast<NameOp>(op))
        add({marker.getName().str(), marker.getInput(), marker.getLoc(), probes_.lookup(marker)});
      auto request = dyn_cast<GradOp>(op);
      Operation* current = request ? add_gradients(request) : &op;
      for (Operation* user : current->getUsers())
        if (auto output = dyn_cast<OutputOp>(user)) pending_.push_back(output);
      // An output follows the names that its value has.
      if (!llvm::isa_and_present<NameOp>(current->getNextNode())) add_pending_outputs();
    }
    OpBuilder builder = OpBuilder::atBlockEnd(entry_.getBody());
    return llvm::map_to_vector(traced_, [&](const Traced& one) {
      const fh::host::Label label{one.name, place_text(one.location), one.is_gradient, sources_of(one)};
      return OutputOp::create(builder, one.location, label.spelling(), one.value);
    });
  }

private:
  void hoist_names() {
    const bool has_gradients = !entry_.getOps<GradOp>().empty();
    const SmallVector<NameOp> markers = names_in(entry_);
    for (const NameOp marker : llvm::reverse(markers)) {
      if (!isa<ScanOp>(marker->getParentOp()) || marker->getParentOfType<CustomGradientOp>()) continue;
      if (has_gradients && is_float(type_of(marker->getResult(0)).dtype)) probes_[marker] = add_probe(marker);
      while (auto scan = dyn_cast<ScanOp>(marker->getParentOp())) hoist(marker, scan);
    }
  }

  void add(Traced one) {
    SmallVector<Value>& namesakes = values_by_name_[one.name];
    if (llvm::is_contained(namesakes, one.value)) return;
    namesakes.push_back(one.value);
    if (namesakes.size() > 1) one.name += "#" + std::to_string(namesakes.size());
    values_.insert(one.value);
    traced_.push_back(std::move(one));
  }

  void add_pending_outputs() {
    for (OutputOp output : std::exchange(pending_, {}))
      add({output.getName().str(),
           output.getValue(),
           output.getLoc(),
           {},
           output.getValue().getDefiningOp<GradOp>() != nullptr});
  }

  /// Lists the variables and the named values between them and the loss, in the order of the forward pass.
  SmallVector<Traced, 0> with_gradients(GradOp request) {
    llvm::DenseSet<Operation*> leads_to_loss;
    visit_origins(request.getLoss(),
                  [&](Value value) { return leads_to_loss.insert(value.getDefiningOp()).second; });
    SmallVector<Operation*> before;
    for (Operation& op : llvm::make_range(entry_.getBody()->begin(), request->getIterator()))
      before.push_back(&op);
    OpBuilder builder(request);
    const Backward pass(builder, before, request.getVariables());

    DenseMap<Operation*, SmallVector<Traced, 0>> by_op;
    llvm::DenseSet<Value> waiting;
    for (const Value variable : request.getVariables())
      if (isa<ReadOp, InputOp>(variable.getDefiningOp())) waiting.insert(variable);
    for (const Traced& one : traced_)
      if (Operation* op = one.value.getDefiningOp(); !one.is_gradient && one.value != request.getLoss() &&
                                                     leads_to_loss.contains(op) && pass.is_active(one.value))
        by_op[op].push_back(one);

    SmallVector<Traced, 0> ordered;
    const auto take = [&](Value variable) {
      if (!waiting.erase(variable)) return;
      auto read = variable.getDefiningOp<ReadOp>();
      const StringRef name = read ? read.getVariable() : variable.getDefiningOp<InputOp>().getName();
      ordered.push_back({name.str(), variable, variable.getLoc()});
    };
    for (Operation* op : before) {
      op->walk([&](Operation* inner) { llvm::for_each(inner->getOperands(), take); });
      ordered.append(by_op.lookup(op));
    }
    llvm::for_each(request.getVariables(), take);
    return ordered;
  }

  /// Returns the request that takes the place of this one.
  GradOp add_gradients(GradOp request) {
    const SmallVector<Traced, 0> subjects = with_gradients(request);
    SmallVector<Value> variables(request.getVariables());
    for (const Traced& one : subjects)
      if (!llvm::is_contained(variables, one.variable())) variables.push_back(one.variable());

    OpBuilder builder(request);
    auto wider = GradOp::create(builder, request.getLoc(), mlir::ValueRange(variables).getTypes(),
                                request.getLoss(), variables);
    const std::string prefix = ++requests_ == 1 ? "grad." : "grad" + std::to_string(requests_) + ".";
    request->replaceAllUsesWith(wider.getResults().take_front(request.getNumResults()));
    for (const Traced& one : llvm::reverse(subjects)) {
      const Value* variable = llvm::find(variables, one.variable());
      add({prefix + one.name, wider.getResult(variable - variables.begin()), one.location, {}, true});
    }
    request.erase();
    return wider;
  }

  std::vector<std::string> sources_of(const Traced& one) {
    std::set<std::string> sources; // This order puts inputs before parameters, and those before state.
    visit_origins(one.value, [&](Value value) {
      if (value != one.value && values_.contains(value)) return false;
      const std::string source = source_read_by(value.getDefiningOp(), symbols_);
      if (!source.empty()) sources.insert(source);
      return !isa<GradOp>(value.getDefiningOp());
    });
    return {sources.begin(), sources.end()};
  }

  EntryOp entry_;
  mlir::SymbolTableCollection symbols_;
  DenseMap<Operation*, Value> probes_; ///< by their names' markers
  SmallVector<Traced, 0> traced_;
  SmallVector<OutputOp> pending_;
  llvm::DenseSet<Value> values_;
  llvm::StringMap<SmallVector<Value>> values_by_name_;
  int requests_ = 0;
};

} // namespace

std::string place_text(mlir::Location location) { return StringRef(source_line(location)).rtrim(": ").str(); }

std::string source_read_by(Operation* op, mlir::SymbolTableCollection& symbols) {
  if (op == nullptr || op->getNumResults() != 1 || !is_float(type_of(op->getResult(0)).dtype)) return {};
  if (auto input = dyn_cast<InputOp>(op)) return fh::host::source_text("input", input.getName());
  auto read = isa<DequantizeOp>(op) ? op->getOperand(0).getDefiningOp<ReadOp>() : dyn_cast<ReadOp>(op);
  if (!read) return {};
  const bool is_state = isa<StateOp>(symbols.lookupNearestSymbolFrom(read, read.getVariableAttr()));
  return fh::host::source_text(is_state ? "state" : "parameter", read.getVariable());
}

SmallVector<OutputOp> expose_names(EntryOp entry) { return Exposure(entry).run(); }

} // namespace fhc
