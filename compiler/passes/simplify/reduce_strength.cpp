// Strength reduction of the norms and activations that exporters spell with divisions and powers:
//
//     x / broadcast(sqrt(v))    becomes    x * broadcast(1 / sqrt(v))
//     erf(x / c)                becomes    erf(x * (1 / c))
//     pow(x, 3), pow(x, 0.5)    become     x * x * x, sqrt(x)
//
// Each may change the last bit, which is why `simplify` does not hold them. Other divisions stay exact, since
// a floor or a comparison may follow them.
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

bool applies(Operation* op, Function function) {
  auto map = llvm::dyn_cast_if_present<MapOp>(op);
  return map && map.getFunction() == function;
}

Value cheaper_quotient(GraphBuilder& graph, MapOp op) {
  const Value divisor = op.getOperand(1);
  Value reciprocal;
  if (auto repeated = divisor.getDefiningOp<BroadcastOp>();
      repeated && applies(repeated.getInput().getDefiningOp(), Function::sqrt)) {
    const Value root = repeated.getInput();
    reciprocal =
        graph.broadcast(graph.map(Function::div, {graph.full(type_of(root), 1), root}), shape_of(op));
  }
  const auto is_smooth = [](Operation* user) { return isa<NameOp>(user) || applies(user, Function::erf); };
  if (auto number = llvm::dyn_cast_if_present<mlir::FloatAttr>(splat_of(divisor));
      number && std::abs(number.getValueAsDouble()) >= 1 && std::abs(number.getValueAsDouble()) <= 1e6 &&
      llvm::all_of(op->getUsers(), is_smooth))
    reciprocal = graph.full(type_of(op), 1 / number.getValueAsDouble());
  return reciprocal ? graph.map(Function::mul, {op.getOperand(0), reciprocal}) : Value();
}

Value cheaper_power(GraphBuilder& graph, MapOp op) {
  const auto exponent = llvm::dyn_cast_if_present<mlir::FloatAttr>(splat_of(op.getOperand(1)));
  const Value x = op.getOperand(0);
  if (exponent && exponent.getValueAsDouble() == 3)
    return graph.map(Function::mul, {x, graph.map(Function::mul, {x, x})});
  if (!exponent || exponent.getValueAsDouble() != 0.5) return {};
  // Unlike a square root, the power is +0 at -0, and infinite at -infinity.
  const Value is_lowest = graph.map(Function::eq, {x, graph.full(type_of(x), -HUGE_VAL)});
  const Value root = graph.map(Function::add, {graph.map(Function::sqrt, {x}), graph.zeros(type_of(x))});
  return graph.map(Function::select, {is_lowest, graph.full(type_of(x), HUGE_VAL), root});
}

} // namespace

void reduce_strength(ModuleOp module) {
  module.walk([](MapOp op) {
    if (type_of(op).dtype != DType::f32) return;
    OpBuilder builder(op);
    GraphBuilder graph(builder, op.getLoc());
    Value cheaper;
    if (op.getFunction() == Function::div) cheaper = cheaper_quotient(graph, op);
    if (op.getFunction() == Function::pow) cheaper = cheaper_power(graph, op);
    if (cheaper) op.replaceAllUsesWith(cheaper);
  });
}

} // namespace fhc
