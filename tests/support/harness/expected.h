// What the reference evaluator makes of a case, and how other results are held to that.
#pragma once

#include "tests/support/harness/op_case.h"

#include <memory>
#include <set>

namespace mlir {
class Operation;
} // namespace mlir

namespace fh::test {

/// An instance's text, ready for the evaluator.
class Reference {
public:
  explicit Reference(const std::string& text);

  /// The outputs of the call, and in `state` what it leaves there.
  Arrays call(const Instance::Call& call, const Arrays& parameters, Arrays& state) const;
  /// What "state" returns.
  Arrays whole_state(const Arrays& parameters, const Arrays& state) const;

private:
  struct Module;
  std::shared_ptr<Module> module_;
};

/// Without its dialect, and "map FUNCTION" or "reduce FUNCTION" for those two.
std::string name_of(mlir::Operation* op);
/// The name of every op of the dialect.
std::set<std::string> all_ops();
/// Those that lie between a float input or a variable and a float result.
std::set<std::string> ops_with_gradients(const Instance& instance);

/// The outputs of each call, together with the state after it.
std::vector<Arrays> expected_results(const Instance& instance);

/// Empty if `actual` is near enough. The tolerance is 1e-12 for f64 and otherwise 1e-5, for each element
/// and for the norm. Infinities and NaN must be in the same places, and denormals may be flushed.
/// A gradient gets 1e-4, or one unit of a 16-bit type. One that vanishes beside terms of about 1 may keep
/// their noise: 1e-5, or 1e-9 in f64.
std::string mismatch(const Array& actual, const Array& expected, Match match);

} // namespace fh::test
