#pragma once

#include "runtime/text/schema/strings.h"

#include <map>

namespace fh::language::schema {

struct StringFormat {
  std::string pattern;
  std::int64_t max_length = unbounded;
};

/// Gives the values of `format` that are enforced. Each pattern admits only valid strings, and leaves out
/// rare forms: a leap second, a small t or z, and an address with quotes, a literal or an undotted domain.
const std::map<std::string, StringFormat>& string_formats();

} // namespace fh::language::schema
