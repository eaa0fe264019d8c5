// Attention as two contractions around a masked softmax. Ordinary rules differentiate this form, so it serves
// where a mask, a term or a sink needs a gradient, and in the evaluator.
#include "compiler/passes/autodiff/backward.h"
#include "compiler/passes/autodiff/expression.h"

namespace fhc {
namespace {

/// Applies the op's modifier to all the scores at once.
Value modified(GraphBuilder& graph, AttentionOp op, Value scores) {
  mlir::Block* modifier = op.getModifier();
  if (modifier == nullptr) return scores;
  mlir::IRMapping whole;
  whole.map(modifier->getArgument(0), scores);
  whole.map(modifier->getArguments().drop_front(), op.getTerms());
  for (Operation& inner : modifier->without_terminator()) {
    const auto in = llvm::map_to_vector(inner.getOperands(), [&](Value x) { return whole.lookup(x); });
    const Value result = inner.getResult(0);
    const DType dtype = type_of(result).dtype;
    if (auto constant = dyn_cast<ConstantOp>(inner))
      whole.map(result, graph.broadcast(graph.constant(constant.getValue(), dtype), shape_of(scores)));
    else if (auto map = dyn_cast<MapOp>(inner))
      whole.map(result, graph.map(map.getFunction(), in));
    else
      whole.map(result, graph.convert(in[0], dtype));
  }
  return whole.lookup(modifier->getTerminator()->getOperand(0));
}

} // namespace

Value decompose(GraphBuilder& graph, AttentionOp op) {
  using namespace formula;
  constexpr double hidden = -std::numeric_limits<double>::infinity();
  const fh::Type& queries = type_of(op.getQueries());
  const fh::Type& keys = type_of(op.getKeys());
  const Shape batch = subshape(queries.shape, 0, queries.rank() - 3);
  const Dim& tokens = queries.extent(-3);
  const Shape by_head = joined(batch, {queries.extent(-2), tokens, keys.extent(-3)});
  const auto of = [&](Value value) { return Expression{&graph, graph.broadcast(value, by_head)}; };
  const auto heads_first = [&](Value x) { return graph.swap_axes(x, -3, -2); };
  /// Reshapes [heads, T, n] to [groups, heads in each * T, n], which contracts with a group's keys or values.
  const auto by_group = [&](Value x) {
    const Dim rows = queries.extent(-2) / keys.extent(-2).value() * tokens;
    return graph.reshape(x, joined(batch, {keys.extent(-2), rows, shape_of(x).back()}));
  };

  const double scale = op.getScale() ? op.getScaleAttr().getValueAsDouble()
                                     : 1 / std::sqrt(static_cast<double>(keys.extent(-1).value()));
  Expression bias = of(graph.zeros({queries.dtype, {}}));
  if (op.getMask())
    bias = type_of(op.getMask()).dtype == DType::boolean ? where(of(op.getMask()), bias, hidden)
                                                         : of(op.getMask());
  if (op.getCausal()) {
    const Expression positions =
        of(graph.reshape(graph.range(keys.extent(-3) - tokens, tokens), {tokens, 1}));
    const Expression age = positions - of(graph.range(0, keys.extent(-3)));
    bias = where(age < 0.0, hidden, bias);
    // A longer window hides nothing, and would not fit the i32 of an age.
    if (op.getWindow() != 0 && op.getWindow() <= fh::rules::max_extent)
      bias = where(age < static_cast<double>(op.getWindow()), bias, hidden);
  }

  const Axes last = {std::ssize(by_head) - 1};
  /// A key or value that no query sees may hold NaN, which a weight of 0 would not keep out of a product.
  const auto seen_only = [&](Value x) {
    const Expression rows{&graph, heads_first(x)};
    if (!op.getMask()) return rows;
    const Value best = graph.swap_axes(graph.reduce(Function::max, by_group(bias), {last[0] - 1}), -1, -2);
    return where(eq(Expression{&graph, graph.broadcast(best, shape_of(rows))}, hidden), 0.0, rows);
  };
  const Value products = graph.contract(by_group(heads_first(op.getQueries())), seen_only(op.getKeys()));
  const Value unmasked = modified(graph, op, of(graph.reshape(products, by_head)) * scale);
  const Expression scores = where(eq(bias, hidden), hidden, of(unmasked) + bias);
  Expression maxima{&graph, graph.reduce(Function::max, scores, last)};
  Expression sinks = {};
  if (op.getSinks()) {
    const Value per_head = graph.reshape(op.getSinks(), joined(shape_of(op.getSinks()), {1, 1}));
    sinks = {&graph, graph.broadcast(per_head, shape_of(maxima))};
    maxima = apply(Function::max, {maxima, sinks});
  }
  maxima.value = graph.create<StopGradientOp>(type_of(maxima), maxima.value);
  const Expression shifts = where(eq(maxima, hidden), 0.0, maxima);
  const Expression weights = exp(scores - of(shifts));
  // Dividing last, as the kernels do, takes fewer divisions, and the gradient then cancels where theirs does.
  const Shape result = joined(batch, {queries.extent(-2), tokens, shape_of(op).back()});
  Expression total{&graph, graph.reduce(Function::add, weights, last)};
  if (op.getSinks()) total = total + exp(sinks - shifts);
  const Expression divisor{&graph, graph.broadcast(where(eq(total, 0.0), 1.0, total), result)};
  const Value mixed = graph.contract(by_group(weights), graph.swap_axes(seen_only(op.getValues()), -1, -2));
  return heads_first(Expression{&graph, graph.reshape(mixed, result)} / divisor);
}

} // namespace fhc
