// Ops that hold a piece of graph or give several results. A body is recorded by calling a function once;
// what it computes without its arguments stays outside, and is computed once.
#pragma once

#include "fh/core/graph.h"

namespace fh::detail {

/// Opens a body with arguments of the given types, and returns them.
constexpr Tensors open_body(Graph& graph, const List<Type>& types) {
  constexpr int max_depth = 32; // the compiler recurses into bodies
  require(std::ranges::count(graph.bodies, false, &Body::is_closed) < max_depth,
          "scans and gradients' rules are nested more than ", max_depth, " deep");
  graph.bodies.push_back({});
  Tensors arguments;
  for (const Type& type : types) {
    arguments.push_back(add_node(graph, "argument", type));
    graph.nodes.back().home = std::ssize(graph.bodies) - 1;
  }
  return arguments;
}

/// Adds an op with any number of results. If `arguments` come from `open_body`, the op holds that body, which
/// ends with `yields` and is closed.
constexpr Tensors add_compound(std::string_view op, const Tensors& operands, const List<Type>& results,
                               const Text& attributes = {}, const Tensors& arguments = {},
                               const Tensors& yields = {}) {
  Graph& graph = operands[0].graph();
  add_node(graph, op, {}, operands, attributes);
  const int64_t id = std::ssize(graph.nodes) - 1;
  graph.nodes[id].result_count = std::ssize(results);
  if (!arguments.empty()) {
    const int64_t body = graph.nodes[arguments[0].id()].home;
    // The op lies in the innermost of the other bodies that it takes a value from.
    const auto take_in = [&](int64_t used) {
      if (const int64_t home = graph.nodes[used].home; home < body)
        graph.nodes[id].home = std::max(graph.nodes[id].home, home);
    };
    for (const Tensor& value : yields) {
      require_usable(graph, value, op);
      graph.bodies[body].yields.push_back(value.id());
      take_in(value.id());
    }
    for (int64_t inner = arguments[0].id(); inner < id; ++inner) {
      const Node& node = graph.nodes[inner];
      if (node.home < body) continue;
      for (const int64_t operand : node.operands) take_in(operand);
      if (node.body != no_body)
        for (const int64_t value : graph.bodies[node.body].yields) take_in(value);
    }
    graph.nodes[id].body = body;
    graph.bodies[body].is_closed = true;
  }

  Tensors values;
  for (const Type& type : results) values.push_back(add_node(graph, "result", type, {Tensor(graph, id)}));
  return values;
}

} // namespace fh::detail
