// The gradients of the element-wise functions.
#include "compiler/ir/properties.h"
#include "compiler/passes/autodiff/backward.h"
#include "compiler/passes/autodiff/expression.h"

#include <numbers>

namespace fhc {
namespace {

using namespace formula;

/// For y = function(a, b) with the gradient g, gives the gradient of a if `first`, and else that of b. Null
/// is zero.
Value gradient_of(Function function, bool first, Expression a, Expression b, Expression y, Expression g) {
  const Expression own = first ? a : b;
  const Expression other = first ? b : a;
  switch (function) {
  case Function::neg: return -g;
  case Function::abs: return where(0.0 < a, g, where(a < 0.0, -g, 0.0));
  case Function::sqrt: return g * 0.5 / y;
  case Function::exp: return g * y;
  case Function::expm1: return g * (y + 1.0);
  case Function::log: return g / a;
  case Function::log1p: return g / (a + 1.0);
  case Function::tanh: return g * (1.0 - y * y);
  case Function::sigmoid: return g * (y * (1.0 - y));
  case Function::erf: return g * (2 * std::numbers::inv_sqrtpi * exp(-(a * a)));
  case Function::sin: return g * apply(Function::cos, {a});
  case Function::cos: return -g * apply(Function::sin, {a});
  case Function::add: return g;
  case Function::sub: return first ? g : -g;
  case Function::mul: return g * other;
  case Function::div: return first ? g / b : -g * y / b;
  case Function::pow:
    if (first) return where(eq(b, 0.0), 0.0, g * b * apply(Function::pow, {a, b - 1.0}));
    // At 0^0 the slope in the exponent is taken to be 0, as it is for every positive exponent.
    return where(eq(y, 0.0), 0.0, g * y * apply(Function::log, {where(eq(a, 0.0) & eq(b, 0.0), 1.0, a)}));
  case Function::max: return where(own < other, 0.0, where(eq(a, b), g * 0.5, g));
  case Function::min: return where(other < own, 0.0, where(eq(a, b), g * 0.5, g));
  case Function::floor:
  case Function::round: return {};
  default: llvm_unreachable("the other functions have no float result");
  }
}

/// Whether the derivative can be infinite or NaN where the function's value goes unused.
bool can_poison(MapOp op) {
  if (op.getFunction() == Function::mul)
    return llvm::none_of(op.getInputs(), [](Value input) { return !!splat_of(input); });
  return info(op.getFunction()).is_costly;
}

} // namespace

void differentiate_map(MapOp op, Backward::Step& step) {
  const auto of = [&](Value value) { return Expression{&step.graph, value}; };
  const Expression g = of(step.gradients[0]);
  const mlir::OperandRange inputs = op.getInputs();
  if (op.getFunction() == Function::select) {
    step.is_masked = true;
    step.give(1, [&] { return where(of(inputs[0]), g, 0.0); });
    step.give(2, [&] { return where(of(inputs[0]), 0.0, g); });
    return;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    step.give(i, [&]() -> Value {
      const Value gradient =
          gradient_of(op.getFunction(), i == 0, of(inputs.front()), of(inputs.back()), of(op), g);
      // The branch that `where` did not take gets exactly nothing, not 0 times infinity.
      return gradient && step.is_masked && can_poison(op) ? where(eq(g, 0.0), 0.0, of(gradient)) : gradient;
    });
  }
}

} // namespace fhc
