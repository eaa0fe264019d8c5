// Writes a random graph as an op case in C++.
#pragma once

#include "tests/random/recipe.h"

namespace fh::test {

/// Such as "{f32, {T + 1, 3}}".
std::string spelled(const Type& type);

/// Its sizes, and then an element for a list of cases.
std::string spelled(const RandomGraph& graph);

} // namespace fh::test
