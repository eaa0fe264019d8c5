// Scans, state and gradients.
#include "tests/random/moves.h"

namespace fh::test {
namespace {

Tensor recent_of(Draft& draft, const Tensors& values) {
  return values[values.size() - 1 - (draft.one_of({0, 0, 0, 1, 2, 3}) % values.size())];
}

bool is_computed_from(const Tensor& x, const Tensors& sources) {
  const std::vector<bool> is_ancestor = ancestors_of({x});
  return std::ranges::any_of(sources, [&](const Tensor& source) { return is_ancestor[source.id()]; });
}

/// Returns the next value of `old`, which is one of a scan's `carry`. It is made from `next` in a way that
/// keeps it from growing exponentially over the steps.
Tensor tamed(Draft& draft, const Tensor& next, const Tensor& old, const Tensors& carry) {
  if (!is_float(next.dtype()) || next.graph().nodes[next.id()].op == "argument") return next;
  if (!is_computed_from(next, carry) && draft.one_in(2)) return old + next;
  return draft.one_in(3) ? old + (tanh(next) * 0.125) : tanh(next * 0.5);
}

Tensor scanned(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  if (const int64_t axis = draft.below(x.rank()); draft.one_in(3)) x = swap_axes(x, 0, axis);
  if (x.extent(0).max() > 40) x = draft.resized(x, 0, draft.one_of<Dim>({3, draft.batch}));
  const Type element{x.dtype(), subshape(x.shape(), 1, x.rank())};
  Tensors sequences = {x};
  if (draft.one_in(4)) sequences.push_back(draft.operand({draft.any_dtype(), {x.extent(0)}}));
  const auto other_type = [&] {
    return element.rank() > 0 && !draft.one_in(3) ? element.with_extent(draft.below(element.rank()), 1)
                                                  : draft.any().type();
  };
  Tensors initial;
  for (int64_t count = draft.one_of({1, 1, 1, 0, 2}); count > 0; --count)
    initial.push_back(draft.operand(draft.one_in(3) ? other_type() : element));

  const auto body = [&](const Tensors& carry, const Tensors& now) {
    Tensors arguments = joined(carry, now);
    if (!carry.empty() && carry[0].type() == element && element.dtype != boolean)
      arguments.push_back(carry[0] + now[0]);
    const Tensors values = draft.play_inner(arguments, draft.below(4));
    Step step;
    for (const Tensor& old : carry)
      step.carry.push_back(tamed(draft, draft.fitted(recent_of(draft, values), old.type()), old, carry));
    if (carry.empty() || !draft.one_in(4)) step.outputs.push_back(recent_of(draft, values));
    return step;
  };
  const Step last = scan(initial, sequences, body, draft.one_of({Direction::forward, Direction::backward}));
  const Tensors results = joined(last.outputs, last.carry);
  for (const Tensor& result : results) draft.require_modest(result.type());
  draft.replace_inner(results);
  return results[0];
}

Shape bounds_of(const Tensor& x) {
  Shape bounds;
  for (const Dim& extent : x.shape()) bounds.push_back(std::max<int64_t>(extent.max(), 1));
  return bounds;
}

/// Declares one or two state variables, plays a few moves that may read them, and writes a recent value to
/// each.
Tensor stateful(Draft& draft, Tensor x) {
  draft.require_outermost();
  x = draft.fitted(x, {x.dtype(), bounds_of(x)});
  std::vector<State> states;
  Tensors arguments;
  for (int64_t count = draft.one_of({1, 2}); count > 0; --count)
    arguments.push_back(states.emplace_back(draft.net.state(draft.fresh_name(), x.dtype(), x.shape())));
  const Tensor old =
      draft.one_in(3) ? draft.fitted(transpose(states[0], draft.order_of(x.rank())), x.type()) : arguments[0];
  arguments.push_back(x.dtype() == boolean ? x ^ old : x + old);
  const Tensors values = draft.play_on(arguments, draft.below(4));
  for (const State& state : states) {
    const Tensor next = draft.fitted(recent_of(draft, values), x.type());
    // A sum of many squares would overflow within a few calls.
    draft.net.entry.write(
        state, is_float(x.dtype()) && values.size() > arguments.size() + 1 ? clamp(next, -3, 3) : next);
  }
  return recent_of(draft, values);
}

/// Keeps `x` in part of a larger piece of state, as a cache does.
Tensor remembered(Draft& draft, Tensor x) {
  draft.require_outermost();
  x = draft.with_rank(x, 1);
  Shape bounds = bounds_of(x);
  const int64_t axis = draft.axis_of(x);
  const Tensor patch = draft.fitted(x, Type{x.dtype(), bounds}.with_extent(axis, x.extent(axis)));
  const Dim end = draft.past + x.extent(axis);
  bounds[axis] = end.max() + 1;
  draft.require_modest({x.dtype(), bounds});
  const State state = draft.net.state(draft.fresh_name(), x.dtype(), bounds);
  const Tensor next = !draft.one_in(3)
                          ? update(state, patch, axis, draft.past)
                          : scatter(state, draft.indices({x.extent(axis)}, bounds[axis]), patch, axis);
  draft.net.entry.write(state, next);
  return slice(draft.one_in(3) ? state : next, axis, 0, end);
}

/// Returns whether differentiating `x` could need attention's second derivative, which is not supported.
bool has_attention_and_gradient(const Tensor& x) {
  const std::vector<bool> is_ancestor = ancestors_of({x});
  const auto has = [&](std::string_view op) {
    for (size_t id = 0; id < is_ancestor.size(); ++id)
      if (is_ancestor[id] && x.graph().nodes[id].op == op) return true;
    return false;
  };
  return has("attention") && has("grad");
}

Tensor differentiated(Draft& draft, Tensor x) {
  x = draft.as_wide_float(x);
  if (draft.one_in(6)) x = recompute(x, [](const Tensor& input) { return tanh(input) * input; });
  const Tensor loss = draft.one_in(4) ? sum(square(x)) * 0.125 : sum(x * draft.input(x.type()));
  require(!has_attention_and_gradient(loss), "attention has no second gradient");
  const Tensors sources = draft.sources_of(x);
  Tensors variables;
  const bool wants_all = draft.one_in(2);
  for (const Tensor& source : sources)
    if (wants_all && variables.size() < 4 && x.graph().nodes[source.id()].op == "read")
      variables.push_back(source);
  variables.push_back(sources.empty() ? x : sources[draft.below(std::ssize(sources))]);
  const Tensors gradients = grad(loss, variables);
  for (size_t i = 0; i + 1 < gradients.size(); ++i) draft.show(gradients[i]);
  if (draft.one_in(3)) draft.show(loss);

  if (draft.is_outermost() && draft.one_in(2))
    for (const Parameter& parameter : draft.net.model.parameters())
      for (size_t i = 0; i < variables.size(); ++i)
        if (parameter.id() == variables[i].id())
          draft.net.entry.write(parameter, parameter - (tanh(gradients[i]) * 0.25));
  return gradients.back();
}

Tensor with_own_gradient(Draft& draft, Tensor x) {
  x = draft.as_float(x);
  switch (draft.below(4)) {
  case 0: return x * stop_gradient(sigmoid(x));
  case 1: return custom_gradient(sin(x), {x}, [&](const Tensor& gradient) { return Tensors{gradient * x}; });
  default: return recompute(x, [&](const Tensor& input) { return draft.play_on({input}, 2).back(); });
  }
}

} // namespace

KindsOfMove flow_moves() {
  return {{5, scanned},
          {3, remembered},
          {3, stateful},
          {2, with_own_gradient},
          {2, differentiated, KindOfMove::gradient}};
}

} // namespace fh::test
