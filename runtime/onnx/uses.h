// Which nodes read and write each name of a graph.
#pragma once

#include "runtime/onnx/protos.h"

#include <functional>

namespace fh::onnx {

/// Visits the graph, and those within its nodes' attributes at any depth.
void for_each_graph(GraphProto& graph, const std::function<void(GraphProto&)>& visit);

/// Gives the node's inputs, and all the names that its own graphs read.
std::vector<std::string> names_read_by(const NodeProto& node);

class Uses {
public:
  explicit Uses(const GraphProto& graph);

  /// The node is null if the value is an output of the graph, or is read within another graph.
  struct Use {
    const NodeProto* node;
    size_t input;
  };
  std::span<const Use> of(const std::string& name) const;
  /// Gives null unless a node of this op writes the name.
  const NodeProto* writer(const std::string& name, std::string_view op) const;
  const TensorProto* initializer(const std::string& name) const;

private:
  std::map<std::string, std::vector<Use>> uses_;
  std::map<std::string, const NodeProto*> writers_;
  std::map<std::string, const TensorProto*> initializers_;
};

} // namespace fh::onnx
