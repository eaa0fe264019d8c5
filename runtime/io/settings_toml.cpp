#include "runtime/io/settings_builder.h"
#include "runtime/io/text_file.h"

// toml++ 3.3 asserts, or with NDEBUG assumes, things that malformed input makes false (a table header
// such as `[=`). With neither, it goes on to report the error.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_HEADER_ONLY 1
#include <toml++/toml.h>

#include <sstream>

namespace fh::io {
namespace {

/// The library recurses once for each part of a dotted key, and sets no limit of its own.
void check_key_length(std::string_view text, std::string_view name) {
  constexpr int max_parts = 1024;
  int parts = 0;
  char previous = '\n';
  for (const char c : text) {
    if (c == '\n' || c == ',' || c == '=') parts = 0;
    if (c == '.' && previous != '.' && ++parts == max_parts)
      throw std::runtime_error(std::string(name) + ": a key has over " + std::to_string(max_parts) +
                               " parts");
    previous = c;
  }
}

void flatten(const toml::node& node, const std::string& key, SettingsBuilder& builder) {
  if (const auto* table = node.as_table()) {
    for (const auto& [name, child] : *table) flatten(child, SettingsBuilder::join(key, name.str()), builder);
  } else if (const auto* array = node.as_array()) {
    builder.clear(key);
    for (size_t i = 0; i < array->size(); ++i)
      flatten((*array)[i], SettingsBuilder::join(key, std::to_string(i)), builder);
  } else if (const auto* text = node.as_string()) {
    builder.set(key, text->get());
  } else if (const auto* integer = node.as_integer()) {
    builder.set(key, std::to_string(integer->get()));
  } else if (const auto* real = node.as_floating_point()) {
    builder.set_real(key, real->get());
  } else {
    std::ostringstream boolean_or_date;
    boolean_or_date << toml::toml_formatter(node);
    builder.set(key, boolean_or_date.str());
  }
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

} // namespace

Settings parse_toml_settings(std::string_view text, std::string_view name, Settings base) {
  const std::string decoded = decode_text(text, name);
  check_key_length(decoded, name);
  SettingsBuilder builder(name, std::move(base));
  try {
    flatten(toml::parse(decoded), "", builder);
  } catch (const toml::parse_error& error) {
    const toml::source_position at = error.source().begin;
    throw std::runtime_error(std::string(name) + ":" + std::to_string(at.line) + ":" +
                             std::to_string(at.column) + ": " + std::string(error.description()));
  }
  return std::move(builder).finish();
}

Settings parse_assignment(std::string_view assignment, Settings base) {
  const std::string quoted = "'" + std::string(assignment) + "'";
  const size_t equals = assignment.find('=');
  const std::string key(trimmed(assignment.substr(0, equals)));
  if (equals == std::string_view::npos || key.empty())
    throw std::runtime_error("the setting " + quoted + " does not have the form KEY=VALUE");
  const std::string value(trimmed(assignment.substr(equals + 1)));

  SettingsBuilder builder(quoted, std::move(base));
  if (value.find_first_of("[{\"'") != 0) {
    builder.set(key, value);
    return std::move(builder).finish();
  }
  check_key_length(value, key);
  try {
    const toml::table table = toml::parse("value = " + value);
    flatten(table.at("value"), key, builder);
  } catch (const toml::parse_error& error) {
    throw std::runtime_error("the setting " + quoted + ": " + std::string(error.description()));
  }
  return std::move(builder).finish();
}

} // namespace fh::io
