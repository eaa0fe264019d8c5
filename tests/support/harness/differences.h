// Holds gradients to central finite differences of the evaluator, in f64.
#pragma once

#include "tests/support/harness/op_case.h"

namespace fh::test {

/// `forward` and `backward` are a case's two forms in f64. Each of `claims` is what some way of running
/// `backward` gave in its last call. They must agree with the differences to 1e-6, along random directions
/// for each variable in turn. Returns the first that does not, or nothing.
std::string first_wrong_slope(const Instance& forward, const Instance& backward,
                              const std::vector<Arrays>& claims);

} // namespace fh::test
