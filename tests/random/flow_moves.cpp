// Scans, state and gradients.
#include "tests/random/moves.h"

namespace fh::test {
namespace {

Tensor scanned(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  if (const int64_t axis = draft.below(x.rank()); draft.one_in(3)) x = swap_axes(x, 0, axis);
  if (x.extent(0).max() > 40) x = draft.resized(x, 0, draft.one_of<Dim>({3, draft.batch}));
  const Type element{x.dtype(), subshape(x.shape(), 1, x.rank())};
  Tensors sequences = {x};
  if (draft.one_in(4)) sequences.push_back(draft.operand({draft.any_dtype(), {x.extent(0)}}));
  Tensors initial;
  for (int64_t count = draft.one_of({1, 1, 1, 0, 2}); count > 0; --count)
    initial.push_back(draft.operand(draft.one_in(4) ? draft.any().type() : element));

  const auto body = [&](const Tensors& carry, const Tensors& now) {
    Tensors arguments = joined(carry, now);
    if (!carry.empty() && carry[0].type() == element && element.dtype != boolean)
      arguments.push_back(carry[0] + now[0]);
    const Tensors values = draft.play_inner(arguments, draft.below(4));
    const auto recent = [&] {
      return values[values.size() - 1 - (draft.one_of({0, 0, 1, 2}) % values.size())];
    };
    Step step;
    for (const Tensor& old : carry) {
      const Tensor next = draft.fitted(recent(), old.type());
      // Neither way lets the carry explode.
      if (!is_float(next.dtype()) || next.graph().nodes[next.id()].op == "argument")
        step.carry.push_back(next);
      else
        step.carry.push_back(draft.one_in(3) ? old + (tanh(next) * 0.125) : tanh(next * 0.5));
    }
    if (carry.empty() || !draft.one_in(4)) step.outputs.push_back(recent());
    return step;
  };
  const Step last = scan(initial, sequences, body, draft.one_of({Direction::forward, Direction::backward}));
  const Tensors results = joined(last.outputs, last.carry);
  for (const Tensor& result : results) draft.require_modest(result);
  draft.replace_inner(results);
  return results[0];
}

Tensor remembered(Draft& draft, Tensor x) {
  draft.require_outermost();
  Shape bounds;
  for (const Dim& extent : x.shape()) bounds.push_back(std::max<int64_t>(extent.max(), 1));
  const int64_t way = draft.below(x.rank() > 0 ? 5 : 3);
  if (way < 3) {
    x = draft.fitted(x, {x.dtype(), bounds});
    const State state = draft.net.state(draft.fresh_name(), x.dtype(), bounds);
    const Tensor old =
        way == 2 ? draft.fitted(transpose(state, draft.order_of(x.rank())), x.type()) : Tensor(state);
    const Tensor mixed = x.dtype() == boolean ? x ^ old : x + old;
    draft.net.entry.write(state, way == 0 ? x : mixed);
    return draft.one_in(2) ? mixed : old;
  }

  const int64_t axis = draft.axis_of(x);
  const Tensor patch = draft.fitted(x, Type{x.dtype(), bounds}.with_extent(axis, x.extent(axis)));
  const Dim end = draft.past + x.extent(axis);
  bounds[axis] = end.max() + 1;
  const State state = draft.net.state(draft.fresh_name(), x.dtype(), bounds);
  const Tensor next = way == 3 ? update(state, patch, axis, draft.past)
                               : scatter(state, draft.indices({x.extent(axis)}, bounds[axis]), patch, axis);
  draft.net.entry.write(state, next);
  return slice(draft.one_in(3) ? state : next, axis, 0, end);
}

/// Whether a second gradient of `x` could pass through attention, which has none.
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
  default: return recompute(x, [&](const Tensor& input) { return draft.play_inner({input}, 2).back(); });
  }
}

} // namespace

KindsOfMove flow_moves() {
  return {{5, scanned}, {4, remembered}, {2, with_own_gradient}, {2, differentiated}};
}

} // namespace fh::test
