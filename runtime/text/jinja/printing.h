// Values as text. Strings keep their marks. The brackets, quotes and numbers among them are plain, so that
// the shape of a user's data cannot spell a control token either.
#pragma once

#include "runtime/text/jinja/budget.h"

#include <optional>

namespace fh::language::jinja {

/// Python's `str`, which is what `{{ value }}` writes. The result is a string.
Value printed(const Value& value, Budget& budget);

/// The options of Python's `json.dumps`.
struct JsonStyle {
  bool is_ascii = false;
  std::optional<std::string> indent;
  std::string after_item = ", ";
  std::string after_key = ": ";
  bool sorts_keys = false;
};

MarkedText to_json(const Value& value, const JsonStyle& style, Budget& budget);

} // namespace fh::language::jinja
