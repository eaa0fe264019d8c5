// The scale search of block quantization. A value is stored as scale * code + offset, which is called a line
// here. The search tries 16 lines near the one that the group's range suggests, rounds the values to codes on
// each, refits each line to its codes by weighted least squares, and keeps the one with the least error. For
// example, with the codes -8..7 and a largest value of 4, it starts from the scales that map 4 to -8, to
// -7.8, to -8.2, and so on.
#pragma once

#include "runtime/quantize/codebook.h"

#include <span>

namespace fh::quantize {

struct Line {
  float scale = 0;
  float offset = 0;
};

struct Range {
  float low = 0;
  float high = 0;

  float magnitude() const { return std::max(-low, high); }
  Range joined(Range other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

/// There must be at least one value, and all must be finite.
Range range_of(std::span<const float> values);

/// Lines are tried this many at a time, one in each lane of a few vectors.
inline constexpr int candidate_count = 16;
template <class T>
using Candidates = std::array<T, candidate_count>;

/// Gives 0, -1, 1, -2, 2, ... for the ranks 0, 1, 2, 3, 4, ...
constexpr float nearby(int rank) {
  const int distance = (rank + 1) / 2;
  return static_cast<float>(rank % 2 == 0 ? distance : -distance);
}

/// The values must be at most 1 in magnitude, so that no sum overflows, and must outlive the search.
class GroupSearch {
public:
  GroupSearch(const Codebook& codes, std::span<const float> values);

  /// Finds the best scale for a given offset.
  Line fit_scale(float offset, bool may_be_negative) const;
  Line fit_scale_and_offset(bool spans_zero) const;
  /// The index of the line that leaves the least error; of equal ones, the first.
  int best_of(const Candidates<Line>& lines) const;

private:
  struct Sums;
  Sums sums_for(const Candidates<Line>& lines, float origin) const;

  const Codebook& codes_;
  std::span<const float> values_;
  Range range_;
};

} // namespace fh::quantize
