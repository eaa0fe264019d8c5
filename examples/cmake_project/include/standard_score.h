#pragma once

#include <fh/fh.h>

/// How many standard deviations each value lies from the mean, times a gain that starts as 1.
constexpr fh::Tensor standard_score(const fh::Scope& s, const fh::Tensor& values) {
  const fh::Tensor centred = values - mean(values, -1, fh::keep_axes);
  const fh::Tensor variance = mean(centred * centred, -1, fh::keep_axes);
  return s.parameter("gain", {1}, fh::Fill::constant(1)) * centred / sqrt(variance + 1e-12);
}
