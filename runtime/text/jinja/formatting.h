// Python's two ways of filling values into a string.
#pragma once

#include "runtime/text/jinja/call.h"

namespace fh::language::jinja {

/// `pattern.format(...)`, with the fields `{}`, `{0}` and `{name}`.
MarkedText format_fields(const Value& pattern, const Arguments& arguments, Budget& budget);

/// `pattern % values`, with `%s`, and with `%d` and `%f` and their flags, widths and precisions.
MarkedText format_percents(const Value& pattern, const List& values, Budget& budget);

} // namespace fh::language::jinja
