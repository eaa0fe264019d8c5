// Holds the evaluator to PyTorch on the op cases. An output is compared by its digest, a weighted sum over
// all its elements in all calls; tests/peers/op_digests.py defines the same sum, and made digests.tsv.
#include "tests/codegen/cases/cases.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/harness/expected.h"

#include <cmath>
#include <sstream>

namespace fh::test {
namespace {

class Digest {
public:
  void add(const Array& array) {
    for (const Number element : array.elements) {
      const double term = is_float(array.dtype) ? tamed(element.real) : std::sin(element.integer % 1'000'003);
      sum_ += term * std::cos(++count_);
      squares_ += term * term;
    }
  }

  double value() const { return sum_; }
  /// The evaluator rounds constants and conversions to f32, where the script stays in f64.
  double tolerance() const { return 1e-6 * std::sqrt(squares_); }

private:
  static double tamed(double x) {
    if (std::isnan(x)) return 3.5;
    return std::isinf(x) ? std::copysign(7.25, x) : std::asinh(x);
  }

  int64_t count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

std::map<std::string, std::vector<double>> read_digests() {
  std::map<std::string, std::vector<double>> digests;
  std::istringstream lines(read_file(source_file("tests/reference/digests.tsv")));
  for (std::string name, rest; std::getline(lines, name, '\t') && std::getline(lines, rest);) {
    std::istringstream numbers(rest);
    for (double number = 0; numbers >> number;) digests[name].push_back(number);
  }
  return digests;
}

TEST_CASE("the evaluator agrees with PyTorch on every primitive") {
  const Cases cases = all_cases();
  std::string covered;
  for (const auto& [name, digests] : read_digests()) {
    CAPTURE(name);
    const auto one = std::ranges::find(cases, name, &Case::name);
    REQUIRE((one != cases.end()));
    const Instance instance(*one);
    covered += instance.text;
    const std::vector<Arrays> calls = expected_results(instance);
    CHECK_FALSE(calls[0].contains(std::to_string(digests.size())));
    for (size_t output = 0; output < digests.size(); ++output) {
      CAPTURE(output);
      Digest digest;
      for (const Arrays& call : calls) digest.add(call.at(std::to_string(output)));
      CHECK(std::abs(digest.value() - digests[output]) <= digest.tolerance());
    }
  }

  std::vector<std::string> wanted = {"read",    "write",     "dense",    "constant",  "size",   "iota",
                                     "convert", "broadcast", "reshape",  "transpose", "slice",  "window",
                                     "concat",  "update",    "gather",   "scatter",   "reduce", "cumsum",
                                     "top_k",   "contract",  "attention"};
  for (const FunctionInfo& function : functions) wanted.push_back(named("map \"", function.name, '"'));
  for (const std::string& op : wanted) {
    CAPTURE(op);
    CHECK(covered.find("fh." + op + ' ') != std::string::npos);
  }
}

} // namespace
} // namespace fh::test
