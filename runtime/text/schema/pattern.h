#pragma once

#include "runtime/text/schema/automaton.h"

namespace fh::language::schema {

/// Gives the strings that hold a match of the pattern anywhere, as JSON Schema has it.
Dfa matching(std::string_view pattern, Budget& budget);

} // namespace fh::language::schema
