// Finds which losses a gradient comes from, and which parameters those reach. PyTorch leaves the gradient of
// any other parameter as None; here it is zeros, and is called absent.
#pragma once

#include "fh/model/grad.h"

namespace fh::detail {

/// Marks the nodes that the gradients are computed from, as far back as the requests of `grad`.
constexpr List<char> nodes_behind(const Gradients& gradients) {
  const Graph& graph = gradients[0].value.graph();
  List<char> reached(graph.nodes.size(), 0);
  for (const Gradient& gradient : gradients) reached[gradient.value.id()] = 1;
  for (int64_t id = std::ssize(reached) - 1; id >= 0; --id)
    if (reached[id] != 0 && graph.nodes[id].op != "grad")
      for (const int64_t operand : graph.nodes[id].operands) reached[operand] = 1;
  return reached;
}

/// Returns the losses of every `grad` that went into these gradients.
constexpr Tensors losses_behind(const Gradients& gradients) {
  Graph& graph = gradients[0].value.graph();
  const List<char> reached = nodes_behind(gradients);
  Tensors losses;
  for (int64_t id = std::ssize(reached) - 1; id >= 0; --id)
    if (reached[id] != 0 && graph.nodes[id].op == "grad")
      losses.push_back({graph, graph.nodes[id].operands[0]});
  return losses;
}

/// Gives, for each body, its op and the first of its arguments.
inline std::pair<List<int64_t>, List<int64_t>> holders_and_first_arguments(const Graph& graph) {
  List<int64_t> holders(graph.bodies.size(), 0);
  List<int64_t> first_arguments(graph.bodies.size(), 0);
  for (int64_t id = std::ssize(graph.nodes) - 1; id >= 0; --id) {
    if (graph.nodes[id].body != no_body) holders[graph.nodes[id].body] = id;
    if (graph.nodes[id].op == "argument") first_arguments[graph.nodes[id].home] = id;
  }
  return {holders, first_arguments};
}

/// Gives the operands to which an op other than a scan passes a gradient.
inline List<int64_t> differentiated_operands(const Node& op) {
  if (op.op == "stop_gradient") return {};
  if (op.op == "recompute") return {op.operands[0]};
  return {op.operands.begin() + (op.op == "custom_gradient" ? 1 : 0), op.operands.end()};
}

/// Marks the nodes that a backward pass from `loss` comes to.
inline List<char> nodes_reached_by(const Graph& graph, int64_t loss) {
  const auto [holders, first_arguments] = holders_and_first_arguments(graph);
  List<char> reached(graph.nodes.size(), 0);
  List<int64_t> pending;
  const auto reach = [&](int64_t id) {
    if (is_float(graph.nodes[id].type->dtype) && std::exchange(reached[id], 1) == 0) pending.push_back(id);
  };
  // A carried value is either the initial one or that of the step before. A sequence has one more axis.
  const auto reach_argument = [&](const Node& scan, int64_t number, const Type& type) {
    reach(scan.operands[number]);
    if (*graph.nodes[scan.operands[number]].type == type) reach(graph.bodies[scan.body].yields[number]);
  };

  reach(loss);
  size_t done = 0;
  while (done < pending.size()) {
    const int64_t id = pending[done++];
    const Node& node = graph.nodes[id];
    const Node& op = node.op == "result" ? graph.nodes[node.operands[0]] : node;
    if (node.op == "argument") {
      const Node& holder = graph.nodes[holders[node.home]];
      if (holder.op == "scan") reach_argument(holder, id - first_arguments[node.home], *node.type);
    } else if (op.op == "scan") {
      const int64_t number = id - node.operands[0] - 1;
      const int64_t yielded = graph.bodies[op.body].yields[number];
      reach(*graph.nodes[yielded].type == *node.type ? first_arguments[op.body] + number : yielded);
    } else {
      for (const int64_t operand : differentiated_operands(op)) reach(operand);
    }
  }
  return reached;
}

/// Marks the absent gradients. A gradient is absent if it comes from `grad` calls for its parameter, and none
/// of their losses depends on that parameter. One that is made in any other way is never absent.
inline List<char> find_absent(const Gradients& gradients) {
  const Graph& graph = gradients[0].value.graph();
  List<char> is_unreached(graph.nodes.size(), 0); // It is set only for the results of `grad` ops.
  const List<char> behind_all = nodes_behind(gradients);
  List<int64_t> requests;
  for (int64_t id = 0; id < std::ssize(behind_all); ++id) {
    const Node& request = graph.nodes[id];
    if (behind_all[id] == 0 || request.op != "grad") continue;
    requests.push_back(id);
    const List<char> reached = nodes_reached_by(graph, request.operands[0]);
    for (int64_t i = 1; i <= request.result_count; ++i)
      is_unreached[id + i] = reached[request.operands[i]] == 0;
  }

  List<char> absent;
  for (const Gradient& gradient : gradients) {
    List<int64_t> results;
    for (const int64_t id : requests)
      for (int64_t i = 1; i <= graph.nodes[id].result_count; ++i)
        if (graph.nodes[id].operands[i] == gradient.parameter.id()) results.push_back(id + i);
    const auto is_zero = [&](int64_t result) { return is_unreached[result] != 0; };
    // Nearly all parameters are reached, and so are spared a walk over the graph.
    if (std::ranges::none_of(results, is_zero)) {
      absent.push_back(0);
      continue;
    }
    const List<char> behind = nodes_behind({gradient});
    const auto is_used = [&](int64_t result) { return behind[result] != 0; };
    absent.push_back(std::ranges::any_of(results, is_used) &&
                     std::ranges::all_of(results, [&](int64_t id) { return !is_used(id) || is_zero(id); }));
  }
  return absent;
}

} // namespace fh::detail
