// Attention, whose scores are never stored. A model may change them with a function, as in FlexAttention.
#pragma once

#include "fh/core/regions.h"
#include "fh/ops/contractions.h"

namespace fh {

struct Attention {
  /// The queries are the last T of the S positions, and each sees no later one.
  bool causal = false;
  /// If not 0, a causal query sees only this many positions, its own included.
  int64_t window = 0;
  /// A bool mask chooses the visible keys, and a float mask is added to the scores. It must broadcast to
  /// [batch..., heads, T, S].
  Tensor mask = {};
  /// The scores are multiplied by this, which is 1 / sqrt(D) by default.
  std::optional<double> scale = {};
  /// A sink is one more score in each softmax of its head, with a value of zero. They must broadcast to
  /// [batch..., heads].
  Tensor sinks = {};
};

namespace detail {

/// Holds the operands and attributes of an attention op.
struct AttentionParts {
  constexpr AttentionParts(const Tensors& given, const Attention& options) {
    for (const Tensor& operand : given) operands.push_back(convert(operand, widened(operand.dtype())));
    const List<Type> in = types_of(operands);
    type = rules::attention(in[0], in[1], in[2], nullptr, options.causal, options.window);
    scores = rules::attention_scores(in[0], in[1]);
    if (options.mask.is_set()) {
      operands.push_back(broadcast(convert(options.mask, widened(options.mask.dtype())), scores.shape));
      rules::attention(in[0], in[1], in[2], &operands.back().type(), options.causal, options.window);
    }
    attributes = spell_all("window = ", options.window, options.causal ? ", causal" : "");
    if (options.scale) attributes << ", scale = " << spell(*options.scale);
    if (!options.sinks.is_set()) return;
    operands.push_back(broadcast(convert(options.sinks, scores.dtype), rules::attention_sinks(in[0]).shape));
    attributes << ", has_sinks";
  }

  Tensors operands;
  Text attributes;
  Type type;
  Type scores;
};

/// Closure conversion: the ops from `scores` to `modified` are recorded again, on scalars. Whatever they take
/// from outside their body becomes a further operand of the attention, and an argument of its region.
constexpr Tensor attention_with_region(AttentionParts parts, const Tensor& scores, const Tensor& modified) {
  Graph& graph = scores.graph();
  const int64_t body = graph.nodes[scores.id()].home;
  require(modified.type() == scores.type() && graph.nodes[modified.id()].home == body,
          "attention: the new scores must be computed from the old ones, and have their type ",
          scores.type());
  graph.bodies[body].is_closed = true;

  List<int64_t> inside = {modified.id()};
  List<int64_t> sources = {scores.id()};
  for (size_t i = 0; i < inside.size(); ++i) {
    const Node& node = graph.nodes[inside[i]];
    require(node.op == "map" || node.op == "convert" || inside[i] == scores.id(),
            "attention: the scores can pass only through element-wise ops, and '", node.op, "' is none");
    for (const int64_t operand : node.operands)
      if (List<int64_t>& kind = graph.nodes[operand].home == body ? inside : sources;
          std::ranges::count(kind, operand) == 0)
        kind.push_back(operand);
  }
  std::ranges::sort(inside);

  List<Type> scalars;
  for (const int64_t id : sources) {
    scalars.push_back({graph.nodes[id].type->dtype, {}});
    if (id != scores.id()) parts.operands.push_back(Tensor(graph, id));
  }
  const Tensors arguments = open_body(graph, scalars);
  Tensors copies = arguments;
  const auto copy_of = [&](int64_t id) { return copies[std::ranges::find(sources, id) - sources.begin()]; };
  for (const int64_t id : inside) {
    if (id == scores.id()) continue;
    const Node node = graph.nodes[id];
    Tensors operands;
    for (const int64_t operand : node.operands) operands.push_back(copy_of(operand));
    copies.push_back(add_node(graph, node.op, {node.type->dtype, {}}, operands, {}, node.subject));
    sources.push_back(id);
  }
  return add_compound("attention", parts.operands, {parts.type}, parts.attributes, arguments,
                      {copy_of(modified.id())})[0];
}

} // namespace detail

/// Queries [batch..., T, heads, D], keys [batch..., S, groups, D] and values [batch..., S, groups, E]
/// give [batch..., T, heads, E]. A query that sees no key gives zeros.
constexpr Tensor attention(const Operand& queries, const Tensor& keys, const Tensor& values,
                           const Attention& options = {}) {
  const Attribution here(queries);
  const detail::AttentionParts parts({queries, keys, values}, options);
  return detail::add_node(queries.graph(), "attention", parts.type, parts.operands, parts.attributes);
}

/// `modify(scores)` gets the scaled scores [batch..., heads, T, S], before any mask, and returns new ones. It
/// may combine them element by element with any other tensors, such as their `positions`.
template <typename Function>
constexpr Tensor attention(const Operand& queries, const Tensor& keys, const Tensor& values,
                           const Attention& options, Function modify) {
  const Attribution here(queries);
  const detail::AttentionParts parts({queries, keys, values}, options);
  const Tensor scores = detail::open_body(queries.graph(), {parts.scores})[0];
  return detail::attention_with_region(parts, scores, modify(scores));
}

} // namespace fh
