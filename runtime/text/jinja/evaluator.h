#pragma once

#include "runtime/text/jinja/syntax.h"
#include "runtime/text/jinja/value.h"

#include <ctime>

namespace fh::language::jinja {

/// Runs a template. Plain bytes of the variables are still plain in the result.
MarkedText evaluate(const Block& body, Variables variables, std::time_t now);

} // namespace fh::language::jinja
