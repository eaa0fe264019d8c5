// Prints a model in the fh dialect.
#pragma once

#include "fh/model/model.h"
#include "fh/model/roles.h"

namespace fh {
namespace detail {

inline Text location(const Site& site) {
  return text(" loc(", detail::quoted(site.file_name()), ':', site.line(), ':', site.column(), ")\n");
}

inline void print_variable(Text& out, const Variable& variable) {
  out << (variable.fill ? "  fh.parameter @" : "  fh.state @") << quoted(variable.name) << " : "
      << spell(variable.value.type());
  if (variable.fill)
    out << " {fill = " << detail::quoted(variable.fill->kind) << ", center = " << spell(variable.fill->center)
        << ", spread = " << spell(variable.fill->spread);
  if (!variable.format.empty())
    out << ", format = " << quoted(variable.format) << ", shape = " << spell(variable.shape);
  if (variable.is_adapter) out << ", adapter";
  if (variable.fill) out << '}';
  out << location(variable.site);
}

/// The compiler's gguf_spelling.h documents and reads these attributes.
inline Text gguf_attributes(Declarations& model) {
  const GgufSpelling& gguf = model.settings.gguf();
  if (gguf.metadata.empty()) return {};
  const auto add = [](Text& dictionary, const Text& key, const auto& value) {
    dictionary << (dictionary.empty() ? "" : ", ") << quoted(key) << " = " << value;
  };
  Text metadata;
  for (const GgufSpelling::Key& key : gguf.metadata) {
    using Type = GgufSpelling::Key::Type;
    const Text number = key.type == Type::u32 ? text(static_cast<int64_t>(key.number)) : spell(key.number);
    add(metadata, key.name, key.type == Type::string ? quoted(key.string) : number);
  }
  Text names;
  for (const Variable& variable : model.variables) {
    if (!variable.fill) continue;
    const GgufScope place = gguf.place_of(variable.name);
    add(names, variable.name, List<Text>{quoted(place.gguf_scope), text(place.paired_rows)});
  }
  Text supplied;
  for (const GgufSpelling::Vector& vector : gguf.supplied) {
    List<Text> values;
    for (const double value : vector.values) values.push_back(spell(value));
    add(supplied, vector.name, values);
  }
  return text(", fh.gguf_metadata = {", metadata, "}, fh.gguf_names = {", names, "}, fh.gguf_supplied = {",
              supplied, '}');
}

/// The compiler's parameters.h documents and reads this attribute.
inline Text tensor_rule_attribute(Declarations& model) {
  List<List<Text>> rules;
  for (const TensorRules::Rule& rule : model.settings.tensors().all())
    rules.push_back({quoted(rule.kind), quoted(rule.pattern), quoted(rule.name), text(rule.rows)});
  return rules.empty() ? Text() : text(", fh.tensor_rules = ", rules);
}

class EntryPrinter {
public:
  EntryPrinter(Text& out, Declarations& model, const EntryBody& entry)
      : out_(out), graph_(model.graph), entry_(entry), needed_(nodes_of(model, entry)),
        names_(needed_.size(), {}) {
    for (const NodeName& given : graph_.names) names_[given.node].push_back(&given);
  }

  void print() {
    out_ << "  fh.entry " << quoted(entry_.name) << " attributes {role = #fh.role<"
         << role_of_entry(entry_.name.view()) << ">} {\n";
    print_nodes(no_body, std::ssize(needed_));
    for (const Named& output : entry_.outputs) print_result("    fh.output ", output);
    for (const Named& write : entry_.writes) print_result("    fh.write @", write);
    out_ << "  }" << location(entry_.site);
  }

private:
  Text name(int64_t id) const {
    const Node& node = graph_.nodes[id];
    if (node.op == "result") return text('%', node.operands[0], '#', id - node.operands[0] - 1);
    return text('%', id);
  }
  Text type(int64_t id) const { return spell(*graph_.nodes[id].type); }
  Text argument(int64_t id) const { return text(name(id), ": ", type(id)); }

  Text each(const List<int64_t>& ids, Text (EntryPrinter::*spelling)(int64_t) const) const {
    Text joined;
    for (const int64_t id : ids) joined << (joined.empty() ? "" : ", ") << (this->*spelling)(id);
    return joined;
  }

  void print_result(std::string_view op, const Named& result) {
    out_ << op << quoted(result.name) << ", " << name(result.value.id());
    if (!result.attributes.empty()) out_ << " {" << result.attributes << '}';
    out_ << " : " << type(result.value.id()) << location(result.site);
  }

  void print_nodes(int64_t home, int64_t end) {
    for (int64_t id = 0; id < end; ++id) {
      const Node& node = graph_.nodes[id];
      if (needed_[id] == 0 || node.home != home) continue;
      if (node.op != "argument" && node.op != "result") print_node(id);
      print_names(id);
    }
  }

  /// A name is printed as a marker op whose result is unused; see compiler/ir/names.h.
  void print_names(int64_t id) {
    for (const NodeName* given : names_[id])
      out_ << "    fh.name " << name(id) << " {name = " << quoted(given->name) << "} : (" << type(id)
           << ") -> " << type(id) << location_of(id, given->site);
  }

  void print_node(int64_t id) {
    const Node& node = graph_.nodes[id];
    List<int64_t> results;
    for (int64_t i = 1; i <= node.result_count; ++i) results.push_back(id + i);
    if (results.empty()) results.push_back(id);

    out_ << "    %" << id << ':' << results.size() << " = fh." << node.op << ' ' << node.subject << ' '
         << each(node.operands, &EntryPrinter::name);
    if (!node.attributes.empty()) out_ << " {" << node.attributes << '}';
    if (node.operands.empty())
      out_ << " : " << type(id);
    else
      out_ << " : (" << each(node.operands, &EntryPrinter::type) << ") -> ("
           << each(results, &EntryPrinter::type) << ')';
    if (node.body != no_body) print_body(node.body, id);
    out_ << location_of(id, node.site);
  }

  /// The node of an imported graph stands in the place of a file, with the line 0.
  Text location_of(int64_t id, const Site& site) const {
    const Text& origin = graph_.facts[id].origin;
    return origin.empty() ? location(site) : text(" loc(", quoted(origin), ":0:0)\n");
  }

  void print_body(int64_t body, int64_t end) {
    List<int64_t> arguments;
    for (int64_t id = 0; id < end; ++id)
      if (graph_.nodes[id].home == body && graph_.nodes[id].op == "argument") arguments.push_back(id);
    out_ << " {\n    ^step(" << each(arguments, &EntryPrinter::argument) << "):\n";
    print_nodes(body, end);
    const List<int64_t>& yields = graph_.bodies[body].yields;
    out_ << "    fh.yield " << each(yields, &EntryPrinter::name) << " : " << each(yields, &EntryPrinter::type)
         << "\n    }";
  }

  Text& out_;
  const Graph& graph_;
  const EntryBody& entry_;
  List<char> needed_;
  List<List<const NodeName*>> names_; ///< indexed by node
};

} // namespace detail

inline std::string to_mlir(Model& model) {
  detail::Declarations& declared = model.declarations();
  detail::require_complete(declared);
  List<Text> keys;
  for (const auto& [key, use] : declared.settings.asked()) {
    Text row = text("{key = ", detail::quoted(key));
    if (use.has_fallback && !use.is_tested) row << ", fallback = " << detail::quoted(use.fallback);
    keys.push_back(
        text(row, use.is_number ? ", number" : "", declared.settings.is_neutral(key) ? ", neutral}" : "}"));
  }

  Text out = text("module attributes {fh.settings = ", keys, detail::gguf_attributes(declared),
                  detail::tensor_rule_attribute(declared), "} {\n");
  for (const detail::Variable& variable : declared.variables) detail::print_variable(out, variable);
  for (const detail::EntryBody& entry : declared.entries) detail::EntryPrinter(out, declared, entry).print();
  out << "}\n";
  return std::string(out.view());
}

} // namespace fh
