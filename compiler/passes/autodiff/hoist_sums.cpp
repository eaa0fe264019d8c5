// Hoists accumulations out of scans. The backward scan of a recurrent layer adds to its weight's gradient in
// every step: a product of depth `batch`, which loads and stores the whole gradient for a few multiply-adds.
// Instead the scan stacks the factors, and one product of depth `steps * batch` follows it. A bias's sum goes
// the same way.
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// The stacks may be this many times as large as what the scan reads.
constexpr int64_t max_growth = 2;

/// Gives the contraction or the sum that each step adds to a carried value, if nothing else reads that value.
/// Otherwise gives null.
Operation* addend_of(ScanOp scan, size_t number) {
  const Value old = scan.getBody()->getArgument(number);
  auto sum = scan.getYielded()[number].getDefiningOp<MapOp>();
  if (!sum || sum.getFunction() != Function::add || !sum->hasOneUse() || !old.hasOneUse() ||
      *old.user_begin() != sum || !is_float(type_of(old).dtype))
    return nullptr;
  Value addend = sum.getInputs()[sum.getInputs()[0] == old ? 1 : 0];
  while (auto reshape = addend.getDefiningOp<ReshapeOp>()) addend = reshape.getInput();
  Operation* op = addend.getDefiningOp();
  if (op == nullptr || op->getBlock() != scan.getBody()) return nullptr;
  if (auto reduce = dyn_cast<ReduceOp>(op)) return reduce.getFunction() == Function::add ? op : nullptr;
  const auto is_matrix = [](Value operand) { return type_of(operand).rank() == 2; };
  auto contract = dyn_cast<ContractOp>(op);
  return contract && !is_quantized(contract) && llvm::all_of(op->getOperands(), is_matrix) ? op : nullptr;
}

/// A factor is stacked as it lies, before it is transposed.
Value source_of(Value operand) {
  auto transpose = operand.getDefiningOp<TransposeOp>();
  return transpose && type_of(operand).rank() == 2 && transpose.getPermutation()[0] == 1
             ? transpose.getInput()
             : operand;
}

int64_t bytes_of(mlir::ValueRange values) {
  int64_t bytes = 0;
  for (const Value value : values) bytes += type_of(value).max_bytes();
  return bytes;
}

class Hoisting {
public:
  explicit Hoisting(ScanOp scan) : scan_(scan), builder_(scan), carried_(scan.getCarried()) {}

  void run() {
    const int64_t limit = max_growth * bytes_of(scan_.getBody()->getArguments().drop_front(carried_));
    llvm::BitVector hoisted(scan_.getInputs().size());
    for (size_t i = 0; i < carried_; ++i) {
      Operation* addend = addend_of(scan_, i);
      if (addend == nullptr || bytes_of(addend->getOperands()) > limit) continue;
      addends_[i] = addend;
      hoisted.set(i);
    }
    if (hoisted.none()) return;

    create_leaner_scan();
    size_t next = 0;
    for (auto [i, result] : llvm::enumerate(scan_.getResults())) {
      Operation* addend = addends_.lookup(i);
      result.replaceAllUsesWith(addend != nullptr ? total(scan_.getInputs()[i], addend)
                                                  : leaner_.getResult(next++));
    }
    leaner_.getRegion().takeBody(scan_.getRegion());
    leaner_.getBody()->getTerminator()->setOperands(yields_);
    for (const unsigned i : hoisted.set_bits()) leaner_.getBody()->getArgument(i).user_begin()->erase();
    leaner_.getBody()->eraseArguments(hoisted);
    scan_.erase();
  }

private:
  /// Makes the new scan, still without a body. It lacks the sums, and stacks their factors instead.
  void create_leaner_scan() {
    SmallVector<Value> inputs;
    for (const auto [i, input] : llvm::enumerate(scan_.getInputs()))
      if (!addends_.contains(i)) inputs.push_back(input);
    for (const auto [i, yielded] : llvm::enumerate(scan_.getYielded()))
      if (!addends_.contains(i)) yields_.push_back(yielded);
    still_carried_ = carried_ - addends_.size();
    for (const auto& [number, addend] : addends_)
      for (const Value operand : addend->getOperands())
        if (!find_stack(source_of(operand))) yields_.push_back(source_of(operand));

    const GraphBuilder graph(builder_, scan_.getLoc());
    SmallVector<mlir::Type> types;
    for (const fh::Type& type : fh::rules::scan(types_of(inputs), still_carried_, types_of(yields_)))
      types.push_back(graph.type(type));
    leaner_ = ScanOp::create(builder_, scan_.getLoc(), types, inputs, still_carried_, scan_.getReverse());
  }

  /// Finds the stack that holds a value for all steps. Gives true and the number of an input of the old scan,
  /// or false and the number of a result of the new one.
  std::optional<std::pair<bool, size_t>> find_stack(Value value) {
    if (auto argument = dyn_cast<mlir::BlockArgument>(value);
        argument && argument.getOwner() == scan_.getBody() && argument.getArgNumber() >= carried_)
      return std::pair(true, argument.getArgNumber());
    const auto* found = std::find(yields_.begin() + still_carried_, yields_.end(), value);
    return found == yields_.end() ? std::nullopt : std::optional(std::pair(false, found - yields_.begin()));
  }

  Value stack_of(Value value) {
    const auto [is_input, number] = find_stack(value).value_or(std::pair(false, 0));
    return is_input ? scan_.getInputs()[number] : leaner_.getResult(number);
  }

  Value total(Value initial, Operation* addend) {
    GraphBuilder graph(builder_, addend->getLoc());
    const auto over_steps = [&](Value operand) { // [rows, steps * depth]
      const Value source = source_of(operand);
      Value stack = stack_of(source);
      if (source == operand) stack = graph.swap_axes(stack, 1, 2);
      const Shape& shape = shape_of(stack);
      return graph.swap_axes(graph.reshape(stack, {shape[0] * shape[1], shape[2]}), 0, 1);
    };
    Value sum;
    if (auto reduce = dyn_cast<ReduceOp>(addend)) {
      const Value source = source_of(reduce.getInput());
      Axes axes = {0};
      for (const int64_t axis : reduce.getAxes()) axes.push_back(axis + 1);
      const Value stack = stack_of(source);
      sum = graph.reduce(Function::add, source == reduce.getInput() ? stack : graph.swap_axes(stack, 1, 2),
                         axes);
    } else {
      const Value left = over_steps(addend->getOperand(0));
      sum = graph.contract(left, over_steps(addend->getOperand(1)));
    }
    return graph.map(Function::add, {initial, graph.reshape(sum, shape_of(initial))});
  }

  ScanOp scan_;
  ScanOp leaner_;
  OpBuilder builder_;
  size_t carried_;
  size_t still_carried_ = 0;
  llvm::MapVector<size_t, Operation*> addends_; ///< by the number of the carried value
  SmallVector<Value> yields_;
};

} // namespace

void hoist_sums(ModuleOp module) {
  module.walk([](ScanOp scan) { Hoisting(scan).run(); });
}

} // namespace fhc
