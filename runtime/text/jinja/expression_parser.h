#pragma once

#include "runtime/text/jinja/syntax.h"
#include "runtime/text/jinja/token_stream.h"

namespace fh::language::jinja {

/// An expression, or several between commas, which make a tuple.
Expression parse_expression(TokenStream& tokens);

/// Stops before an `if`, which after a loop's sequence is the loop's own.
Expression parse_unconditional_expression(TokenStream& tokens);

} // namespace fh::language::jinja
