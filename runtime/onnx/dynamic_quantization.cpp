#include "runtime/onnx/dynamic_quantization.h"

#include "runtime/onnx/uses.h"

#include <algorithm>
#include <set>

namespace fh::onnx {
namespace {

/// Holds the two nodes that replace the last Mul, and the Cast and the MatMulInteger that they make dead.
struct Raised {
  NodeProto dequantize;
  NodeProto multiply;
  const NodeProto* cast;
  const NodeProto* product;
};

/// `side` is the input of `last` that is tried as the Cast.
std::optional<Raised> raised(const NodeProto& last, size_t side, const Uses& uses) {
  const NodeProto* cast = uses.writer(last.input(side), "Cast");
  const NodeProto* scales = uses.writer(last.input(1 - side), "Mul");
  const NodeProto* product = cast != nullptr ? uses.writer(cast->input(0), "MatMulInteger") : nullptr;
  if (product == nullptr || scales == nullptr || cast->integer("to", 0) != static_cast<int>(Element::f32) ||
      uses.of(last.input(side)).size() != 1 || uses.of(cast->input(0)).size() != 1)
    return std::nullopt;
  const NodeProto* rounding = uses.writer(product->input(0), "DynamicQuantizeLinear");
  if (rounding == nullptr || rounding->outputs.size() != 3 || product->input(2) != rounding->outputs[2])
    return std::nullopt;
  const size_t own = scales->input(0) == rounding->outputs[1] ? 0 : 1;
  const TensorProto* weight = uses.initializer(product->input(1));
  const TensorProto* scale = uses.initializer(scales->input(1 - own));
  if (scales->input(own) != rounding->outputs[1] || weight == nullptr || weight->shape.size() != 2 ||
      scale == nullptr || scale->shape.size() > 1)
    return std::nullopt;
  const std::string matrix = cast->input(0);
  return Raised{
      {product->name, "DequantizeLinear", {weight->name, scale->name, product->input(3)}, {matrix}, {}},
      {product->name, "MatMul", {rounding->input(0), matrix}, last.outputs, {}},
      cast,
      product};
}

} // namespace

void raise_dynamic_quantization(GraphProto& graph) {
  const Uses uses(graph);
  std::map<const NodeProto*, Raised> replacements;
  std::set<const NodeProto*> dead;
  for (const NodeProto& node : graph.nodes)
    for (size_t side = 0; node.op == "Mul" && side < 2; ++side)
      if (const std::optional<Raised> found = raised(node, side, uses);
          found && replacements.emplace(&node, *found).second)
        dead.insert({found->cast, found->product});

  std::vector<NodeProto> nodes;
  for (const NodeProto& node : graph.nodes) {
    if (const auto found = replacements.find(&node); found != replacements.end())
      nodes.insert(nodes.end(), {found->second.dequantize, found->second.multiply});
    else if (!dead.contains(&node))
      nodes.push_back(node);
  }
  graph.nodes = std::move(nodes);
}

void drop_empty_zero_points(GraphProto& graph) {
  const Uses uses(graph);
  for (NodeProto& node : graph.nodes) {
    const TensorProto* zeros =
        node.op == "DequantizeLinear" && node.inputs.size() == 3 ? uses.initializer(node.inputs[2]) : nullptr;
    if (zeros != nullptr && std::ranges::count(zeros->bytes, std::byte{0}) == std::ssize(zeros->bytes))
      node.inputs.pop_back();
  }
}

} // namespace fh::onnx
