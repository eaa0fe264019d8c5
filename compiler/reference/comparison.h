// How far results lie from the evaluator's, and gradients from its finite differences.
#pragma once

#include "compiler/reference/array.h"

#include <cmath>
#include <functional>

namespace fhc::reference {

struct Distance {
  double error = 0; ///< the norm of the difference; infinite if NaN and infinities are not in the same places
  double size = 0;  ///< the norm of what is finite in the expected array
  int64_t worst = 0; ///< the element that differs the most
};

/// The arrays have as many elements, and both hold floats or both integers.
Distance distance(const Array& actual, const Array& expected);

/// Moves each float that is no whole number by up to `share` of itself. Equal numbers move alike.
void jitter(Array& array, double share);
/// Rounds to f32, but errs by up to `share` wherever it has to round at all.
void round_roughly(Array& array, double share);

/// A sum, and the size that it would have if its terms had random signs.
struct Sum {
  void add(double term) {
    value += term;
    size = std::hypot(size, term);
  }

  double value = 0;
  double size = 0;
};

/// An element of a random direction. It has few bits, so that a step adds exactly.
inline double direction_from(uint64_t random_bits) {
  return (static_cast<double>(random_bits % 256) - 127.5) / 128;
}

/// `slope_at(step)` is a central difference in f64, with the size of the loss. Returns nothing if at some
/// step all the claimed slopes agree with it to 1e-6, and otherwise what was measured.
std::vector<double> contradicting_slopes(std::span<const Sum> claimed,
                                         const std::function<Sum(double)>& slope_at);

} // namespace fhc::reference
