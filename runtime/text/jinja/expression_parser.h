#pragma once

#include "runtime/text/jinja/syntax.h"
#include "runtime/text/jinja/token_stream.h"

namespace fh::language::jinja {

/// An expression, or several between commas, which make a tuple.
Expression parse_expression(TokenStream& tokens);

/// Stops before an `if`, which after a loop's sequence is the loop's own.
Expression parse_unconditional_expression(TokenStream& tokens);

/// What `for` and `set` assign to.
Expression parse_target(TokenStream& tokens);

/// Any filters, each after a bar, applied to the text of a block. The first may lack its bar.
Expression parse_block_filters(TokenStream& tokens);

/// A macro's parameters, in their parentheses.
std::vector<Expression> parse_parameters(TokenStream& tokens);

} // namespace fh::language::jinja
