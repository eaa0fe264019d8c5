#pragma once

#include "runtime/text/jinja/syntax.h"

#include <string_view>

namespace fh::language::jinja {

/// A tag that the evaluator cannot run is an error only if it is reached.
Block parse(std::string_view source);

} // namespace fh::language::jinja
