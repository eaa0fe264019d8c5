#include "tests/support/harness/differences.h"

#include "compiler/reference/comparison.h"
#include "tests/support/harness/expected.h"

#include <llvm/Support/FormatVariadic.h>

#include <cmath>
#include <random>

namespace fh::test {
namespace {

using fhc::reference::Sum;

constexpr int directions = 2;

class Differences {
public:
  Differences(const Instance& forward, const Instance& backward)
      : reference_(forward.text), call_(backward.calls.back()), parameters_(backward.parameters) {
    for (size_t i = 0; backward.has_state && i + 1 < backward.calls.size(); ++i)
      reference_.call(backward.calls[i], parameters_, state_);
  }

  Array& variable(const std::string& name) {
    if (call_.inputs.contains(name)) return call_.inputs.at(name);
    return state_.contains(name) ? state_.at(name) : parameters_.at(name);
  }

  /// The slope of the loss, and the size of the loss itself.
  Sum slope(const std::string& name, const std::vector<double>& direction, double step) {
    const Arrays above = results_at(name, direction, step);
    const Arrays below = results_at(name, direction, -step);
    Sum slope;
    for (const auto& [result, high] : above) {
      if (!is_float(high.dtype)) continue;
      const Array& weights = call_.inputs.at("weight." + result);
      const Array& low = below.at(result);
      for (int64_t i = 0; i < high.size(); ++i) {
        // An infinity that stays where it is adds nothing.
        if (std::isinf(high.elements[i].real) && high.elements[i].real == low.elements[i].real) continue;
        slope.value += weights.elements[i].real * (high.elements[i].real - low.elements[i].real) / (2 * step);
        slope.size = std::hypot(slope.size, high.elements[i].real);
      }
    }
    return slope;
  }

private:
  Arrays results_at(const std::string& name, const std::vector<double>& direction, double step) {
    Array& moved = variable(name);
    const Array original = moved;
    for (int64_t i = 0; i < moved.size(); ++i) moved.elements[i].real += step * direction[i];
    Arrays state = state_;
    Arrays results = reference_.call(call_, parameters_, state);
    moved = original;
    results.merge(state);
    return results;
  }

  Reference reference_;
  Instance::Call call_;
  Arrays parameters_;
  Arrays state_;
};

} // namespace

std::string first_wrong_slope(const Instance& forward, const Instance& backward,
                              const std::vector<Arrays>& claims) {
  Differences differences(forward, backward);
  std::mt19937_64 random(1); // NOLINT(bugprone-random-generator-seed): every run has the same data
  for (const std::string& name : backward.variables) {
    for (int trial = 0; trial < directions; ++trial) {
      std::vector<double> direction(differences.variable(name).size());
      for (double& element : direction) element = fhc::reference::direction_from(random());
      std::vector<Sum> claimed(claims.size());
      for (size_t claim = 0; claim < claims.size(); ++claim)
        for (const auto [gradient, along] :
             llvm::zip_equal(claims[claim].at("d." + name).elements, direction))
          claimed[claim].add(gradient.real * along);

      const std::vector<double> measured = fhc::reference::contradicting_slopes(
          claimed, [&](double step) { return differences.slope(name, direction, step); });
      if (measured.empty()) continue;
      std::string why = "along '" + name + "' the gradients give";
      for (const Sum& claim : claimed) why += llvm::formatv(" {0:e9}", claim.value);
      why += ", but the differences";
      for (const double slope : measured) why += llvm::formatv(" {0:e9}", slope);
      return why;
    }
  }
  return {};
}

} // namespace fh::test
