// The graph that a model's code builds, and the handles through which it does so.
#pragma once

#include "fh/core/rules.h"

#include <bit>
#include <exception>

namespace fh {

inline constexpr int64_t no_body = -1;

/// One op of the dialect. Its attributes are already in the dialect's spelling.
struct Node {
  std::string_view op;
  Text subject; ///< what stands between the op's name and its operands: a function, a name
  List<int64_t> operands;
  Text attributes;
  const Type* type = nullptr; ///< lies on the heap, so that references to it outlast the graph's growth
  Site site;
  int64_t home = no_body;   ///< the body that it lies in
  int64_t body = no_body;   ///< the body that it holds
  int64_t result_count = 0; ///< if not 0, the nodes that follow stand for its results
};

/// What an importer needs to know of a node. A constant expression records none of it.
struct NodeFacts {
  /// These are a constant's elements, or else the attributes of a view or a gather in the dialect's order.
  List<Dim> integers;
  List<double> reals;
  Text origin; ///< is the node of an imported graph that this one stands for, or is empty
  /// The importer sets this on a transpose of its own, which later ops may look through.
  bool only_restores_layout = false;
};

/// A body is a region: the part of the graph that lies within an op. Bodies are numbered as they are opened.
struct Body {
  List<int64_t> yields;
  bool is_closed = false;
};

/// Holds a name that `named` gave to a node; see fh/model/names.h.
struct NodeName {
  Text name;
  int64_t node = 0;
  Site site;
};

struct Graph {
  /// A call from the model's own code into this library. It stays set after an error, which is blamed on it.
  struct Caller {
    std::optional<Site> site;
    const char* function = "";
  };

  [[gnu::always_inline]] constexpr Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  constexpr ~Graph() {
    for (const Node& node : nodes) delete node.type;
  }

  List<Node> nodes;      ///< operands come before their users
  List<NodeFacts> facts; ///< indexed by node
  Text origin;           ///< is given to each new node
  List<Body> bodies;
  List<NodeName> names;
  Caller caller; ///< the outermost op or layer that is under way
  Caller helper; ///< the outermost function under way that calls the model back, such as `add_training`
  bool rounds_activations = true;
  /// If set, it may add to the attributes of each op as that is made; see fh/model/call_stacks.h.
  void (*annotate)(std::string_view op, Text& attributes) = nullptr;
};

/// A tensor is a handle on a value in a graph. It is cheap to copy, and is valid as long as its model lives.
class Tensor {
public:
  [[gnu::always_inline]] constexpr Tensor() = default;
  constexpr Tensor(Graph& graph, int64_t id) : graph_(&graph), id_(id) {}

  constexpr bool is_set() const { return graph_ != nullptr; }
  constexpr int64_t id() const { return id_; }
  constexpr Graph& graph(Site site = Site::current()) const {
    require_at(site, is_set(), "a Tensor is used before it is given a value");
    return *graph_;
  }

  constexpr const Type& type(Site site = Site::current()) const { return *graph(site).nodes[id_].type; }
  constexpr const Shape& shape(Site site = Site::current()) const { return type(site).shape; }
  constexpr DType dtype(Site site = Site::current()) const { return type(site).dtype; }
  constexpr int64_t rank(Site site = Site::current()) const { return type(site).rank(); }
  /// Negative axes count from the end, here and in every op.
  constexpr int64_t axis(int64_t axis, Site site = Site::current()) const {
    return type(site).axis(axis, site);
  }
  constexpr const Dim& extent(int64_t axis, Site site = Site::current()) const {
    return type(site).extent(axis, site);
  }

private:
  Graph* graph_ = nullptr;
  int64_t id_ = 0;
};

using Tensors = List<Tensor>;

/// Ops take their first tensor as this type. The conversion notes the caller's line, which an operator cannot
/// ask for.
struct Operand : Tensor {
  constexpr Operand(const Tensor& tensor, Site site = Site::current()) : Tensor(tensor), site(site) {}
  Site site;
};

/// While it lives, new nodes and errors get the caller's line, and errors get the name of the function that
/// declared it. The outermost one wins, so both are as the model has them, even deep within a layer.
class Attribution {
public:
  constexpr Attribution(Graph::Caller& caller, Site site, const char* function = __builtin_FUNCTION())
      : caller_(caller), outermost_(!caller.site) {
    if (outermost_) caller_.site = std::optional<Site>(site), caller_.function = function;
  }
  constexpr Attribution(Graph& graph, Site site, const char* function = __builtin_FUNCTION())
      : Attribution(graph.caller, site, function) {}
  constexpr explicit Attribution(const Operand& operand, const char* function = __builtin_FUNCTION())
      : Attribution(graph_of(operand, function).caller, operand.site, function) {}
  Attribution(const Attribution&) = delete;
  Attribution& operator=(const Attribution&) = delete;

  constexpr ~Attribution() {
    if (outermost_ && (std::is_constant_evaluated() || std::uncaught_exceptions() == 0))
      caller_.site = std::optional<Site>();
  }

private:
  static constexpr Graph& graph_of(const Operand& operand, const char* function) {
    require_at(operand.site, operand.is_set(), function, ": a Tensor is used before it is given a value");
    return operand.graph();
  }

  Graph::Caller& caller_;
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
  Node node{op, subject, {}, attributes, nullptr, graph.caller.site.value_or(Site())};
  for (const Tensor& operand : operands) {
    require_usable(graph, operand, op);
    node.home = std::max(node.home, graph.nodes[operand.id()].home);
    node.operands.push_back(operand.id());
  }
  if (graph.annotate != nullptr) graph.annotate(op, node.attributes);
  node.type = new Type(type);
  graph.nodes.push_back(std::move(node));
  if (!std::is_constant_evaluated()) graph.facts.push_back({{}, {}, graph.origin});
  return {graph, std::ssize(graph.nodes) - 1};
}

/// Adds to the integers of a node's facts, and returns the node.
template <typename... Integers>
constexpr Tensor with_integers(const Tensor& node, const Integers&... integers) {
  if (!std::is_constant_evaluated()) (node.graph().facts[node.id()].integers.push_back(integers), ...);
  return node;
}

constexpr List<Type> types_of(const List<Tensor>& tensors) {
  List<Type> types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

// These functions spell attributes as the dialect does. A static_assert prints nothing, so it skips them.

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
