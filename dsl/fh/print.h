// Prints a model in the fh dialect.
#pragma once

#include "fh/model.h"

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
        << ", spread = " << spell(variable.fill->spread) << '}';
  out << location(variable.site);
}

inline void print_node(Text& out, const Graph& graph, size_t id) {
  const Node& node = graph.nodes[id];
  Text types;
  out << "    %" << id << " = fh." << node.op << ' ' << node.subject;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    out << (i == 0 ? " %" : ", %") << node.operands[i];
    types << (i == 0 ? "" : ", ") << spell(*graph.nodes[node.operands[i]].type);
  }
  if (!node.attributes.empty()) out << " {" << node.attributes << '}';
  out << " : " << (types.empty() ? Text() : text('(', types, ") -> ")) << spell(*node.type)
      << location(node.site);
}

inline void print_entry(Text& out, Declarations& model, const EntryBody& entry) {
  const auto print_result = [&](std::string_view op, const Named& result) {
    out << op << quoted(result.name) << ", %" << result.value.id() << " : " << spell(result.value.type())
        << location(result.site);
  };
  out << "  fh.entry " << quoted(entry.name) << " {\n";
  const List<char> needed = nodes_of(model, entry);
  for (size_t id = 0; id < needed.size(); ++id)
    if (needed[id] != 0) print_node(out, model.graph, id);
  for (const Named& output : entry.outputs) print_result("    fh.output ", output);
  for (const Named& write : entry.writes) print_result("    fh.write @", write);
  out << "  }" << location(entry.site);
}

} // namespace detail

inline std::string to_mlir(Model& model) {
  detail::Declarations& declared = model.declarations();
  detail::require_complete(declared);
  List<Text> keys;
  for (const auto& row : declared.settings.asked()) keys.push_back(detail::quoted(row.key));

  Text out = text("module attributes {fh.settings = ", keys, "} {\n");
  for (const detail::Variable& variable : declared.variables) detail::print_variable(out, variable);
  for (const detail::EntryBody& entry : declared.entries) detail::print_entry(out, declared, entry);
  out << "}\n";
  return std::string(out.view());
}

} // namespace fh
