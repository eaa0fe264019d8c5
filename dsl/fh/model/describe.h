// The main function of a model's file. fhc compiles the file, and runs it to learn the graph.
#pragma once

#include "fh/model/call_stacks.h"
#include "fh/model/print.h"

#include <cstdio>
#include <fstream>

namespace fh {
namespace detail {

/// The file holds records of three fields, each ended by a zero byte: "setting", key and value;
/// "tensor", name and type; "plain", the name of a tensor that cannot be quantized, and nothing; or "untied",
/// the name of a tensor that differs from the one that it is tied to, and nothing.
inline void read_settings(const char* path, Settings& settings) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "cannot read ", path);
  std::string kind;
  std::string key;
  std::string value;
  while (std::getline(file, kind, '\0') && std::getline(file, key, '\0') && std::getline(file, value, '\0')) {
    if (kind == "tensor")
      settings.set_stored_type(Text(key), Text(value));
    else if (kind == "plain")
      settings.keep_plain(Text(key));
    else if (kind == "untied")
      settings.tensors().set_untied(Text(key));
    else
      settings.set(Text(key), Text(value));
  }
}

inline bool is_in_dsl(const Site& site) {
  const std::string_view here = Site::current().file_name();
  return std::string_view(site.file_name()).starts_with(here.substr(0, here.rfind("model/describe.h")));
}

/// An error as it is reported. One that arises outside every op, as a missing setting does, has no site.
struct Diagnostic {
  std::optional<Site> site;
  std::string message;
};

/// Finds the model's own line for an error, and starts the message with the function that this line called.
inline Diagnostic diagnose(const Graph& graph, const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
    return {std::nullopt, "the model's program ran out of memory"};
  const auto* const refusal = dynamic_cast<const ModelError*>(&error);
  const Graph::Caller direct{refusal != nullptr ? refusal->site() : std::nullopt};
  for (const Graph::Caller* caller : {&graph.caller, &direct, &graph.helper}) {
    if (!caller->site || is_in_dsl(*caller->site)) continue;
    // GCC adds a template's arguments to its name.
    const std::string_view function = caller->function;
    Text prefix = text(function.substr(0, function.find('<')), ": ");
    if (function.empty() || function.starts_with("operator") ||
        std::string_view(error.what()).starts_with(prefix.view()))
      prefix = {};
    return {caller->site, std::string((prefix << error.what()).view())};
  }
  return {std::nullopt, error.what()};
}

} // namespace detail

/// Calls `define(model)` and writes the model for fhc, or reports its first error. Returns the exit status.
template <typename Define>
int describe(int argc, char** argv, Define define, Site main = Site::current()) {
  const bool notes_calls = argc == 4 && std::string_view(argv[3]) == "--call-stacks";
  if (argc != 3 && !notes_calls) {
    std::fprintf(stderr, "This program describes a model. Compile it with: fhc build %s -o OUT\n",
                 main.file_name());
    return 2;
  }
  Model model;
  if (notes_calls) detail::note_call_stacks(model.declarations().graph);
  try {
    detail::read_settings(argv[1], model.settings());
    define(model);
    std::ofstream out(argv[2], std::ios::binary);
    require(static_cast<bool>(out << to_mlir(model) << std::flush), "cannot write ", argv[2]);
    return 0;
  } catch (const std::exception& error) {
    const auto [site, message] = detail::diagnose(model.declarations().graph, error);
    if (site)
      std::fprintf(stderr, "%s:%u: error: %s\n", site->file_name(), site->line(), message.c_str());
    else
      std::fprintf(stderr, "%s: error: %s\n", main.file_name(), message.c_str());
    return 1;
  }
}

} // namespace fh
