#pragma once

#include "runtime/text/jinja/syntax.h"

#include <string_view>

namespace fh::language::jinja {

/// Parses more of Jinja than the evaluator runs, so that a branch for tools does no harm until it is taken.
Block parse(std::string_view source);

} // namespace fh::language::jinja
