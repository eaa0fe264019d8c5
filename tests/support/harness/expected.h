// What the reference evaluator makes of a case, and how other results are held to that.
#pragma once

#include "tests/support/harness/op_case.h"

namespace fh::test {

/// The outputs of each call, together with the state after it.
std::vector<Arrays> expected_results(const Instance& instance);

/// Empty if `actual` is near enough. The tolerance is 1e-12 for f64 and otherwise 1e-5, for each element
/// and for the norm. Infinities and NaN must be in the same places, and denormals may be flushed.
std::string mismatch(const Array& actual, const Array& expected, Match match);

} // namespace fh::test
