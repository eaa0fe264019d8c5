#pragma once

#include "tests/random/recipe.h"

namespace fh::test {

/// A graph that still `fails`, and no longer does if any one move is dropped or any one choice is made
/// simpler. The question is asked once for each distinct graph.
RandomGraph shrunk(const Recipe& recipe, const std::function<bool(const Case&)>& fails);

} // namespace fh::test
