// A value in the JSON of a request or an example, which knows its path, so that an error names the field.
#pragma once

#include "runtime/text/error.h"
#include "runtime/text/jinja/value.h"

#include <optional>

namespace fh::language {

class FieldError : public Error {
public:
  FieldError(const std::string& path, const std::string& problem, std::string code)
      : Error("'" + path + "' " + problem), path(path), code(std::move(code)) {}

  std::string path;
  std::string code; ///< as in OpenAI's errors
};

/// A member that is absent reads as null. Each reader throws a FieldError for a value of another type.
class Field {
public:
  /// The value must be an object. `name` is for messages.
  static Field root(jinja::Value object, const std::string& name);
  static Field parse(std::string_view text, const std::string& name);

  bool is_null() const { return value_.is<jinja::None>(); }
  bool is_string() const { return value_.is<MarkedText>(); }
  bool is_array() const { return value_.is<jinja::Sequence>(); }
  bool is_object() const { return value_.is<jinja::Dictionary>(); }
  const jinja::Value& value() const { return value_; }
  std::string json() const;

  Field operator[](std::string_view key) const;
  /// These give none for null.
  std::vector<Field> elements() const;
  std::vector<std::pair<std::string, Field>> members() const;

  const std::string& string() const;
  std::string string_or(std::string_view fallback) const {
    return is_null() ? std::string(fallback) : string();
  }
  bool boolean_or(bool fallback) const;
  int64_t integer(int64_t min, int64_t max) const;
  int64_t integer_or(int64_t fallback, int64_t min, int64_t max) const {
    return is_null() ? fallback : integer(min, max);
  }
  double number_or(double fallback, double min, double max) const;

  /// Throws "'PATH' PROBLEM".
  [[noreturn]] void fail(const std::string& problem, std::string code = "invalid_value") const;

private:
  Field(jinja::Value value, std::string path) : value_(std::move(value)), path_(std::move(path)) {}
  void require(bool holds, const std::string& kind) const;

  jinja::Value value_;
  std::string path_;
};

} // namespace fh::language
