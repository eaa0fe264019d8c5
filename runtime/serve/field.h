// A value in a request's JSON, which knows its path, so that an error names the field.
#pragma once

#include "runtime/serve/api_error.h"
#include "runtime/text/jinja/value.h"

#include <optional>

namespace fh::serving {

/// A member that is absent reads as null. Each reader throws an ApiError for a value of another type.
class Field {
public:
  /// The body must be an object.
  static Field parse(std::string_view body);

  bool is_null() const { return value_.is<language::jinja::None>(); }
  bool is_string() const { return value_.is<language::MarkedText>(); }
  bool is_array() const { return value_.is<language::jinja::Sequence>(); }
  bool is_object() const { return value_.is<language::jinja::Dictionary>(); }
  const language::jinja::Value& value() const { return value_; }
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
  Field(language::jinja::Value value, std::string path) : value_(std::move(value)), path_(std::move(path)) {}
  void require(bool holds, const std::string& kind) const;

  language::jinja::Value value_;
  std::string path_;
};

} // namespace fh::serving
