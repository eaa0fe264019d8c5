// A schema's text as a tree. It keeps the order of keys, since replies list their properties in that order.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fh::language::schema {

enum class Kind : std::uint8_t { null, boolean, number, string, array, object };

struct Node {
  /// Gives an object's member, or null.
  const Node* find(std::string_view key) const;
  /// Throws an Error that says where in the schema this node lies.
  [[noreturn]] void fail(const std::string& message) const;

  Kind kind = Kind::null;
  /// This holds a string's characters, or the shortest spelling of any other scalar.
  std::string text;
  std::vector<Node> items;       ///< These are an array's elements, or an object's values.
  std::vector<std::string> keys; ///< An object has one for each item.
  std::map<std::string, std::size_t, std::less<>> places;
  std::string path; ///< It reads as `properties.age.minimum`, and is empty for the root.
};

/// `name` is for messages.
Node parse_document(std::string_view text, std::string_view name);

/// Follows the value of a `$ref`, which must be a JSON Pointer into the same document, as "#/$defs/a" is.
const Node& resolve(const Node& root, const Node& reference);

} // namespace fh::language::schema
