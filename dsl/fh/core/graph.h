// The graph that a model's code builds, and the handles through which it does so.
#pragma once

#include "fh/core/rules.h"

#include <bit>
#include <exception>
#include <source_location>

namespace fh {

using Site = std::source_location;

inline constexpr int64_t no_body = -1;

/// One op of the dialect. Its attributes are already in the dialect's spelling.
struct Node {
  std::string_view op;
  Text subject; ///< what stands between the op's name and its operands: a function, a name
  List<int64_t> operands;
  Text attributes;
  const Type* type = nullptr; ///< on the heap, so that references to it outlast the graph's growth
  Site site;
  int64_t home = no_body;   ///< the body that it lies in
  int64_t body = no_body;   ///< the body that it holds
  int64_t result_count = 0; ///< if not 0, the nodes that follow stand for its results
};

/// A piece of graph within an op. One that is opened later has a higher number.
struct Body {
  List<int64_t> yields;
  bool is_closed = false;
};

/// See fh/model/names.h.
struct NodeName {
  Text name;
  int64_t node = 0;
  Site site;
};

struct Graph {
  constexpr Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  constexpr ~Graph() {
    for (const Node& node : nodes) delete node.type;
  }

  List<Node> nodes; ///< operands come before their users
  List<Body> bodies;
  List<NodeName> names;
  std::optional<Site> site; ///< the call in the model's own code that is under way, or that failed
  bool rounds_activations = true;
  /// If set, it may add to the attributes of each op as that is made; see fh/model/call_stacks.h.
  void (*annotate)(std::string_view op, Text& attributes) = nullptr;
};

/// A value in a graph. Cheap to copy; it lives as long as its model.
class Tensor {
public:
  constexpr Tensor() = default;
  constexpr Tensor(Graph& graph, int64_t id) : graph_(&graph), id_(id) {}

  constexpr bool is_set() const { return graph_ != nullptr; }
  constexpr int64_t id() const { return id_; }
  constexpr Graph& graph() const {
    require(is_set(), "a Tensor is used before it is given a value");
    return *graph_;
  }

  constexpr const Type& type() const { return *graph().nodes[id_].type; }
  constexpr const Shape& shape() const { return type().shape; }
  constexpr DType dtype() const { return type().dtype; }
  constexpr int64_t rank() const { return type().rank(); }
  /// Negative axes count from the end, here and in every op.
  constexpr int64_t axis(int64_t axis) const { return type().axis(axis); }
  constexpr const Dim& extent(int64_t axis) const { return type().extent(axis); }

private:
  Graph* graph_ = nullptr;
  int64_t id_ = 0;
};

using Tensors = List<Tensor>;

/// A tensor as an argument. The conversion notes the caller's line, which an operator cannot ask for.
struct Operand : Tensor {
  constexpr Operand(const Tensor& tensor, Site site = Site::current()) : Tensor(tensor), site(site) {}
  Site site;
};

/// Attributes the nodes and errors of an op or layer to its caller. The outermost one wins, so the
/// line is the model's and never this library's.
class Attribution {
public:
  constexpr Attribution(Graph& graph, Site site) : graph_(graph), outermost_(!graph.site) {
    if (outermost_) graph_.site = std::optional<Site>(site);
  }
  constexpr explicit Attribution(const Operand& operand) : Attribution(operand.graph(), operand.site) {}
  Attribution(const Attribution&) = delete;
  Attribution& operator=(const Attribution&) = delete;

  constexpr ~Attribution() {
    if (outermost_ && (std::is_constant_evaluated() || std::uncaught_exceptions() == 0))
      graph_.site = std::optional<Site>();
  }

private:
  Graph& graph_;
  bool outermost_;
};

namespace detail {

constexpr void require_usable(const Graph& graph, const Tensor& value, std::string_view user) {
  require(&value.graph() == &graph, user, ": the operands belong to different models");
  const int64_t home = graph.nodes[value.id()].home;
  require(home == no_body || !graph.bodies[home].is_closed, user,
          ": a value from inside a scan or a gradient's rule is used outside it");
}

constexpr Tensor add_node(Graph& graph, std::string_view op, const Type& type,
                          const List<Tensor>& operands = {}, const Text& attributes = {},
                          const Text& subject = {}) {
  require(std::ssize(graph.nodes) < rules::max_ops, "the model has over ", rules::max_ops, " ops");
  // The limits are beyond the small sizes of a static_assert, whose steps are scarce.
  if (!std::is_constant_evaluated()) rules::require_within_limits(type);
  Node node{op, subject, {}, attributes, nullptr, graph.site.value_or(Site())};
  for (const Tensor& operand : operands) {
    require_usable(graph, operand, op);
    node.home = std::max(node.home, graph.nodes[operand.id()].home);
    node.operands.push_back(operand.id());
  }
  if (graph.annotate != nullptr) graph.annotate(op, node.attributes);
  node.type = new Type(type);
  graph.nodes.push_back(std::move(node));
  return {graph, std::ssize(graph.nodes) - 1};
}

constexpr List<Type> types_of(const List<Tensor>& tensors) {
  List<Type> types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

// How the dialect spells attributes. A static_assert prints nothing, so it skips this work.

constexpr Text hexadecimal(uint64_t bits, int digits) {
  Text out;
  for (int digit = digits - 1; digit >= 0; --digit) out << "0123456789ABCDEF"[(bits >> (4 * digit)) & 15];
  return out;
}

constexpr Text spell(double number) {
  if (std::is_constant_evaluated()) return {};
  return text("0x", hexadecimal(std::bit_cast<uint64_t>(number), 16), " : f64");
}

constexpr Text spell(const Dim& dim) {
  if (std::is_constant_evaluated()) return {};
  return text("#fh.dim<", dim.spelling(true), '>');
}

constexpr Text spell(const Type& type) { return text("!fh.tensor<", type.spelling(true), '>'); }

constexpr Text spell(const Axes& axes) {
  if (std::is_constant_evaluated()) return {};
  Text out = "array<i64";
  for (size_t i = 0; i < axes.size(); ++i) out << (i == 0 ? ": " : ", ") << axes[i];
  return out << '>';
}

template <typename... Pieces>
constexpr Text spell_all(const Pieces&... pieces) {
  if (std::is_constant_evaluated()) return {};
  return text(pieces...);
}

constexpr Text quoted(const Text& contents) {
  if (std::is_constant_evaluated()) return {};
  Text out = "\"";
  for (const char character : contents.view()) {
    if (character >= ' ' && character <= '~' && character != '"' && character != '\\')
      out << character;
    else
      out << '\\' << hexadecimal(static_cast<unsigned char>(character), 2);
  }
  return out << '"';
}

} // namespace detail
} // namespace fh
