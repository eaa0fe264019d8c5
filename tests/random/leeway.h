// How far each element of a right program's results may lie from the evaluator's.
//
// No one tolerance serves a random graph: a sum may cancel, and a comparison or a rounding may go either way.
// So the evaluator runs the graph again in the types that it names, with a random error in each op that has
// to round. An element may be off by a few times the most that these runs move it. One that they leave alone,
// as they do most integers and all that is only copied, has to be right to the last place or two.
#pragma once

#include "tests/support/harness/guarded_session.h"
#include "tests/support/harness/op_case.h"

namespace fh::test {

class Leeway {
public:
  /// With `is_coarse` the operands of contractions and attention may be rounded to bf16, as --tf32 allows.
  /// The instance must outlast this.
  Leeway(const Instance& instance, bool is_coarse);
  Leeway(const Leeway&) = delete;
  Leeway& operator=(const Leeway&) = delete;
  ~Leeway();

  const std::vector<Arrays>& expected() const { return expected_; }
  /// The first element that lies outside, or nothing. Makes as few runs as explain the results.
  std::string mismatch(const std::vector<RawOutputs>& results);

private:
  class RoughEvaluator;

  void widen();

  const Instance& instance_;
  std::vector<Arrays> expected_;
  std::vector<std::map<std::string, std::vector<double>>> moved_; ///< by call, result and element
  std::unique_ptr<RoughEvaluator> rough_;
  int runs_ = 0;
};

} // namespace fh::test
