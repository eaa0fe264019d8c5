#include "runtime/onnx/uses.h"

namespace fh::onnx {

void for_each_graph(GraphProto& graph, const std::function<void(GraphProto&)>& visit) {
  visit(graph);
  for (const NodeProto& node : graph.nodes)
    for (const AttributeProto& attribute : node.attributes)
      if (attribute.graph) for_each_graph(*attribute.graph, visit);
}

std::vector<std::string> names_read_by(const NodeProto& node) {
  std::vector<std::string> names = node.inputs;
  for (const AttributeProto& attribute : node.attributes)
    if (attribute.graph)
      for_each_graph(*attribute.graph, [&](const GraphProto& inner) {
        for (const NodeProto& one : inner.nodes)
          names.insert(names.end(), one.inputs.begin(), one.inputs.end());
        for (const ValueInfoProto& output : inner.outputs) names.push_back(output.name);
      });
  return names;
}

Uses::Uses(const GraphProto& graph) {
  for (const NodeProto& node : graph.nodes) {
    const std::vector<std::string> names = names_read_by(node);
    for (size_t i = 0; i < names.size(); ++i)
      uses_[names[i]].push_back({i < node.inputs.size() ? &node : nullptr, i});
    for (const std::string& name : node.outputs)
      if (!name.empty()) writers_[name] = &node;
  }
  for (const ValueInfoProto& output : graph.outputs) uses_[output.name].push_back({nullptr, 0});
  for (const TensorProto& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
}

std::span<const Uses::Use> Uses::of(const std::string& name) const {
  const auto found = uses_.find(name);
  if (found == uses_.end()) return {};
  return found->second;
}

const NodeProto* Uses::writer(const std::string& name, std::string_view op) const {
  const auto found = writers_.find(name);
  return found != writers_.end() && found->second->op == op ? found->second : nullptr;
}

const TensorProto* Uses::initializer(const std::string& name) const {
  const auto found = initializers_.find(name);
  return found != initializers_.end() ? found->second : nullptr;
}

} // namespace fh::onnx
