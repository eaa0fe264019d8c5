#include "runtime/text/schema/keywords.h"

#include "runtime/support/excerpt.h"
#include "runtime/support/nearest.h"
#include "runtime/text/schema/numbers.h"
#include "runtime/text/schema/string_formats.h"

#include <algorithm>
#include <span>

namespace fh::language::schema {
namespace {

enum class Takes : std::uint8_t {
  anything,
  subschema,
  subschemas,
  object,
  array,
  names,
  text,
  number,
  count
};

const std::map<std::string, Takes>& known_keywords() {
  using enum Takes;
  static const std::map<std::string, Takes> known = {{"type", anything},
                                                     {"const", anything},
                                                     {"enum", array},
                                                     {"$ref", text},
                                                     {"allOf", subschemas},
                                                     {"anyOf", subschemas},
                                                     {"minimum", number},
                                                     {"maximum", number},
                                                     {"exclusiveMinimum", number},
                                                     {"exclusiveMaximum", number},
                                                     {"multipleOf", number},
                                                     {"minLength", count},
                                                     {"maxLength", count},
                                                     {"pattern", text},
                                                     {"format", text},
                                                     {"items", subschema},
                                                     {"prefixItems", subschemas},
                                                     {"minItems", count},
                                                     {"maxItems", count},
                                                     {"properties", object},
                                                     {"required", names},
                                                     {"additionalProperties", subschema},
                                                     // The rest say nothing about a value.
                                                     {"$schema", text},
                                                     {"$id", text},
                                                     {"$defs", object},
                                                     {"definitions", object},
                                                     {"$comment", anything},
                                                     {"title", anything},
                                                     {"description", anything},
                                                     {"default", anything},
                                                     {"examples", anything},
                                                     {"deprecated", anything},
                                                     {"readOnly", anything},
                                                     {"writeOnly", anything}};
  return known;
}

template <typename Value>
std::vector<std::string> names_in(const std::map<std::string, Value>& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& entry : table) names.push_back(entry.first);
  return names;
}

std::span<const Node> type_names(const Node& type) {
  return type.kind == Kind::array ? std::span(type.items) : std::span(&type, 1);
}

bool is_count(const Node& value) {
  if (value.kind != Kind::number) return false;
  const auto [down, up] = to_fixed(value.text);
  return down == up && down >= 0 && down % fixed_one == 0;
}

void check_kind(const Node& value, Takes takes) {
  const auto require = [&](bool holds, const char* what) {
    if (!holds) value.fail(std::string("the value must be ") + what);
  };
  const auto is_name = [](const Node& item) { return item.kind == Kind::string; };
  switch (takes) {
  case Takes::anything: return;
  case Takes::subschema:
    return require(value.kind == Kind::object || value.kind == Kind::boolean, "one schema");
  case Takes::subschemas:
    return require(value.kind == Kind::array && !value.items.empty(), "an array of schemas");
  case Takes::object: return require(value.kind == Kind::object, "an object");
  case Takes::array: return require(value.kind == Kind::array, "an array");
  case Takes::names:
    return require(value.kind == Kind::array && std::ranges::all_of(value.items, is_name),
                   "an array of strings");
  case Takes::text: return require(value.kind == Kind::string, "a string");
  case Takes::number: return require(value.kind == Kind::number, "a number");
  case Takes::count: return require(is_count(value), "a whole number from 0 up");
  }
}

void check_type(const Node& type) {
  const std::vector<std::string> known = {"null",   "boolean", "integer", "number",
                                          "string", "array",   "object"};
  for (const Node& name : type_names(type)) {
    if (name.kind != Kind::string) name.fail("the value must be a type's name, in quotes");
    if (std::ranges::find(known, name.text) == known.end())
      name.fail("there is no type " + io::excerpt(name.text) + io::suggest(name.text, known));
  }
}

void check_format(const Node& format) {
  if (string_formats().contains(format.text)) return;
  std::string known;
  for (const std::string& name : names_in(string_formats())) known += (known.empty() ? "" : ", ") + name;
  format.fail("the format " + io::excerpt(format.text) + " is not enforced; these are: " + known);
}

void check_value(const Node& schema, const std::string& keyword, const Node& value) {
  if (keyword == "type") check_type(value);
  if (keyword == "format") check_format(value);
  if (keyword == "$id" && !schema.path.empty())
    schema.fail("the keyword '$id' is supported only at the root");
  // Another meta-schema may give the keywords other meanings.
  if (keyword == "$schema" && value.text.find("://json-schema.org/") == std::string::npos)
    value.fail("only the drafts of json-schema.org are known");
  if (keyword != "multipleOf") return;
  if (const auto [down, up] = to_fixed(value.text); down != up || down <= 0)
    value.fail("the value must be above 0, with at most " + std::to_string(max_fractional_digits) +
               " decimals");
}

} // namespace

void check_keywords(const Node& schema) {
  if (schema.kind == Kind::boolean) return;
  if (schema.kind != Kind::object) schema.fail("a schema must be an object, true or false");
  for (std::size_t i = 0; i < schema.keys.size(); ++i) {
    const std::string& keyword = schema.keys[i];
    const Node& value = schema.items[i];
    if (keyword.starts_with("x-") ||
        (keyword == "uniqueItems" && value.kind == Kind::boolean && value.text == "false"))
      continue;
    const auto found = known_keywords().find(keyword);
    if (found == known_keywords().end())
      schema.fail("the keyword " + io::excerpt(keyword) + " is not enforced" +
                  io::suggest(keyword, names_in(known_keywords())));
    check_kind(value, found->second);
    check_value(schema, keyword, value);
  }
}

bool allows_type(const Node& schema, std::string_view name) {
  const Node* type = schema.find("type");
  return type == nullptr ||
         std::ranges::any_of(type_names(*type), [&](const Node& listed) { return listed.text == name; });
}

} // namespace fh::language::schema
