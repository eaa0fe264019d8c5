// The record of all that a model has declared so far. Model, Scope and Entry are handles on it.
#pragma once

#include "fh/core/graph.h"
#include "fh/model/adapters.h"
#include "fh/model/settings.h"

namespace fh {

/// Says how a parameter is initialised when there is no checkpoint.
struct Fill {
  std::string_view kind = "constant";
  double center = 0;
  double spread = 0;

  static constexpr Fill constant(double value) { return {"constant", value, 0}; }
  static constexpr Fill uniform(double low, double high) {
    return {"uniform", (low + high) / 2, (high - low) / 2};
  }
  static constexpr Fill normal(double deviation, double mean = 0) { return {"normal", mean, deviation}; }
};

namespace detail {

struct Named {
  Text name;
  Tensor value;
  Site site;
  Text attributes = {}; ///< only an output has any
};

/// A variable is a parameter or a piece of state. Its `value` reads it in the type in which it is stored.
struct Variable : Named {
  std::optional<Fill> fill; ///< state has none
  bool is_frozen = false;
  bool is_adapter = false;
  /// A quantized parameter has a format. Its `value` is then rows of bytes that encode a tensor of `shape`.
  Text format;
  Axes shape;
};

struct EntryBody {
  Text name;
  Site site;
  List<Named> inputs;
  List<Named> outputs;
  List<Named> writes;
  Tensor condition = {}; ///< if it is set, a call in which it is false changes no state
};

struct Declarations {
  Graph graph;
  Settings settings;
  DType storage = f32;
  bool widens_parameters = false;
  Adapters adapters;
  Table<bool> met_targets; ///< the adapters' targets that name some layer
  List<Format> own_formats;
  List<Symbol> symbols;
  List<Variable> variables;
  Table<size_t> variable_index;
  List<EntryBody> entries;

  /// Whether the parameters other than adapters are to be trained.
  constexpr bool trains_all() const { return widens_parameters && adapters.rank == 0; }
};

template <typename Item>
constexpr void add_named(List<Item>& items, const Item& item, std::string_view what) {
  require(!item.name.empty(), "the ", what, " has no name");
  for (const Item& other : items)
    require(other.name != item.name, "the ", what, " '", item.name, "' is given twice");
  items.push_back(item);
}

/// Marks the nodes that an entry needs: its inputs, and all that its outputs and writes depend on.
constexpr List<char> nodes_of(Declarations& model, const EntryBody& entry) {
  List<char> needed(model.graph.nodes.size(), 0);
  for (const List<Named>* roots : {&entry.inputs, &entry.outputs, &entry.writes})
    for (const Named& root : *roots) needed[root.value.id()] = 1;
  for (int64_t id = std::ssize(needed) - 1; id >= 0; --id) {
    if (needed[id] == 0) continue;
    const Node& node = model.graph.nodes[id];
    for (const int64_t operand : node.operands) needed[operand] = 1;
    if (node.body != no_body)
      for (const int64_t value : model.graph.bodies[node.body].yields) needed[value] = 1;
    if (node.op != "input") continue;
    const Attribution here(model.graph, node.site, "input");
    require(std::ranges::any_of(entry.inputs, [&](const Named& input) { return input.value.id() == id; }),
            "the entry '", entry.name, "' uses the input ", node.subject, " of another entry");
  }
  return needed;
}

constexpr void require_complete(Declarations& model) {
  require(!model.entries.empty(), "the model has no entry");
  for (const Text& target : model.adapters.targets)
    require(model.met_targets.find(target) != nullptr, "there is no linear layer '", target, "' to adapt");
  for (const EntryBody& entry : model.entries) {
    nodes_of(model, entry);
    const Attribution here(model.graph, entry.site, "entry");
    require(!entry.outputs.empty() || !entry.writes.empty(), "the entry '", entry.name, "' has no output");
  }
}

} // namespace detail
} // namespace fh
