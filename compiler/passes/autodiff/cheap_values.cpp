// Selective rematerialisation of activations. The backward pass of silu(gate) * up reads gate, sigmoid(gate),
// silu(gate) and up. Keeping all four doubles the memory of a feed-forward block, and a load from memory
// costs more than a sigmoid. So only gate and up are kept, and the others are computed again behind a
// barrier.
#include "compiler/passes/autodiff/cheap_values.h"

#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

/// A smaller tensor stays in the cache.
constexpr int64_t min_activation_bytes = int64_t{1} << 20;
/// A value that is this many times smaller, such as a row's norm, costs next to nothing to keep.
constexpr int64_t negligible_share = 16;
constexpr size_t max_recomputed_ops = 8;

class CheapValues {
public:
  explicit CheapValues(ArrayRef<Operation*> forward) : forward_(llvm::from_range, forward) {}

  /// Ops must come in their order, so that it is settled which of their operands are kept.
  void visit(Operation* op, Operation* end) {
    if (op->getNumResults() != 1) return;
    Value value = op->getResult(0);
    const auto is_backward = [&](mlir::OpOperand& use) {
      Operation* user = use.getOwner();
      return user->getBlock() == end->getBlock() && !forward_.contains(user) && user->isBeforeInBlock(end);
    };
    const auto uses = llvm::make_filter_range(value.getUses(), is_backward);
    if (uses.empty()) return;
    Expression expression{type_of(value).max_bytes()};
    // A matmul may pack its operand several times, so that one must be very cheap.
    const bool is_read_once =
        llvm::all_of(uses, [](mlir::OpOperand& use) { return isa<MapOp>(use.getOwner()); });
    if (!isa<MapOp>(op) || expression.bytes < min_activation_bytes || !gather(op, expression) ||
        expression.costly_functions > (is_read_once ? 1 : 0)) {
      kept_.insert(value);
      return;
    }

    Operation* first = end;
    for (mlir::OpOperand& use : uses)
      if (use.getOwner()->isBeforeInBlock(first)) first = use.getOwner();
    OpBuilder builder(first);
    mlir::IRMapping copies;
    for (const Value source : expression.sources)
      copies.map(source, GraphBuilder(builder, op->getLoc()).create<BarrierOp>(type_of(source), source));
    for (Operation* inner : expression.ops) builder.clone(*inner, copies);
    value.replaceUsesWithIf(copies.lookup(value), is_backward);
  }

private:
  struct Expression {
    int64_t bytes;
    llvm::SetVector<Operation*> ops = {}; ///< Operands come before their users.
    llvm::SetVector<Value> sources = {};  ///< the large values that it is a function of
    int costly_functions = 0;
    size_t visits = 0;
  };

  /// Fails unless the op is element-wise, and a short way from values that are kept or small.
  bool gather(Operation* op, Expression& expression) const {
    if (expression.ops.contains(op)) return true;
    auto map = llvm::dyn_cast_if_present<MapOp>(op);
    if (!map || ++expression.visits > max_recomputed_ops || map.getFunction() == Function::pow) return false;
    expression.costly_functions += info(map.getFunction()).is_costly ? 1 : 0;
    for (const Value operand : op->getOperands()) {
      auto broadcast = operand.getDefiningOp<BroadcastOp>();
      if (broadcast && type_of(broadcast.getInput()).max_bytes() * negligible_share <= expression.bytes)
        continue;
      if (kept_.contains(operand))
        expression.sources.insert(operand);
      else if (!gather(operand.getDefiningOp(), expression))
        return false;
    }
    return expression.ops.insert(op);
  }

  llvm::DenseSet<Operation*> forward_;
  llvm::DenseSet<Value> kept_;
};

} // namespace

void recompute_cheap_values(ArrayRef<Operation*> forward, Operation* end) {
  CheapValues values(forward);
  for (Operation* op : forward) values.visit(op, end);
}

} // namespace fhc
