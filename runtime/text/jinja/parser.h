#pragma once

#include "runtime/text/jinja/syntax.h"

#include <string_view>

namespace fh::language::jinja {

/// Parses more of Jinja than the evaluator can run, so that an unsupported feature, as in a branch for tool
/// calls, is an error only if it is reached.
Block parse(std::string_view source);

} // namespace fh::language::jinja
