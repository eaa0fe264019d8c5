// Reading JSON with errors that name the key, and without a tree for its large parts.
#pragma once

#include "runtime/support/json.h"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fh::language {

using io::JsonDiversions;
using io::JsonLeaf;

/// A value in a document. A member that is absent reads as null.
class Json {
public:
  Json(); ///< Null.

  /// The document must be an object, or for `parse_array` an array.
  static Json parse(std::string_view contents, std::string_view name, const JsonDiversions& diversions = {});
  static Json parse_array(std::string_view contents, std::string_view name);

  bool is_null() const;
  bool is_string() const;
  bool is_zero() const;
  bool is_array() const;
  bool is_object() const;

  Json operator[](const std::string& key) const;
  std::vector<Json> elements() const;          ///< None for null.
  std::map<std::string, Json> members() const; ///< None for null.
  const std::string& string() const;
  std::string string_or(std::string_view fallback) const;
  bool boolean_or(bool fallback) const;
  std::int64_t integer() const;
  double number() const;

  /// Throws an Error of the form "FILE: PATH PROBLEM".
  [[noreturn]] void fail(const std::string& problem) const;

private:
  Json(std::shared_ptr<const nlohmann::json> value, std::string name, std::string path);
  static Json parse_any(std::string_view contents, std::string_view name, const JsonDiversions& diversions);
  Json child(const nlohmann::json& value, std::string path) const;
  void require(bool holds, const std::string& kind) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string name_, path_;
};

} // namespace fh::language
