#include "runtime/quantize/group_search.h"

#include <cmath>

namespace fh::quantize {
namespace {

/// A group that is this much smaller than its block rounds to nothing in any format.
constexpr float negligible = 1e-7F;

/// A value's error has this weight, plus the value's share of the group's largest magnitude. Equal weights
/// would clip the large values, which matter most. Weighting by squares was measured to do worse too.
constexpr float least_weight = 0.5F;

/// How far candidate `c` moves the end of the range, by up to one and a half codes.
constexpr float stretch(int c) { return nearby(c) * 3 / candidate_count; }

int least(const Candidates<float>& errors) {
  return static_cast<int>(std::ranges::min_element(errors) - errors.begin());
}

} // namespace

/// Weighted sums over the values x, less an origin, and over the codes q that each candidate gives them.
struct GroupSearch::Sums {
  float one = 0, x = 0;
  Candidates<float> q{}, qq{}, qx{};

  /// The weighted squared error of a line, less a constant.
  float error(int c, float scale, float offset) const {
    return scale * (scale * qq[c] + 2 * (offset * q[c] - qx[c])) + offset * (offset * one - 2 * x);
  }
};

Range range_of(std::span<const float> values) {
  constexpr size_t lanes = 8;
  std::array<float, lanes> low, high;
  low.fill(values[0]), high.fill(values[0]);
  size_t i = 0;
  for (; i + lanes <= values.size(); i += lanes)
    for (size_t lane = 0; lane < lanes; ++lane) {
      low[lane] = std::min(low[lane], values[i + lane]);
      high[lane] = std::max(high[lane], values[i + lane]);
    }
  Range range{std::ranges::min(low), std::ranges::max(high)};
  for (; i < values.size(); ++i) range = range.joined({values[i], values[i]});
  return range;
}

GroupSearch::GroupSearch(const Codebook& codes, std::span<const float> values)
    : codes_(codes), values_(values), range_(range_of(values)) {}

GroupSearch::Sums GroupSearch::sums_for(const Candidates<Line>& lines, float origin) const {
  Candidates<float> inverse, shift;
  for (int c = 0; c < candidate_count; ++c) {
    inverse[c] = lines[c].scale != 0 ? 1 / lines[c].scale : 0;
    shift[c] = (origin - lines[c].offset) * inverse[c];
  }
  const float per_magnitude = 1 / std::max(range_.magnitude(), negligible);
  const auto add_up = [&](auto nearest) {
    Sums sums;
    for (const float value : values_) {
      const float weight = least_weight + std::abs(value) * per_magnitude, x = value - origin;
      sums.one += weight, sums.x += weight * x;
      for (int c = 0; c < candidate_count; ++c) {
        const float q = nearest(x * inverse[c] + shift[c]), weighted = weight * q;
        sums.q[c] += weighted, sums.qq[c] += weighted * q, sums.qx[c] += weighted * x;
      }
    }
    return sums;
  };
  return codes_.is_table() ? add_up([&](float x) { return codes_.nearest_in_table(x); })
                           : add_up([&](float x) { return codes_.nearest_integer(x); });
}

Line GroupSearch::fit_scale(float offset, bool may_be_negative) const {
  const float peak = (range_.high - offset > offset - range_.low ? range_.high : range_.low) - offset;
  const float on_its_side = peak > 0 ? codes_.highest() : codes_.lowest();
  const float end = may_be_negative ? codes_.extreme() : on_its_side;
  if (std::abs(peak) < negligible || end == 0) return {0, offset};

  Candidates<Line> lines;
  const float step = std::copysign(std::min(codes_.step(), std::abs(end) / 2), end);
  for (int c = 0; c < candidate_count; ++c) lines[c] = {peak / (end + stretch(c) * step), offset};
  const Sums sums = sums_for(lines, offset);
  Candidates<float> errors;
  for (int c = 0; c < candidate_count; ++c) {
    if (sums.qq[c] > 0) lines[c].scale = sums.qx[c] / sums.qq[c];
    errors[c] = sums.error(c, lines[c].scale, 0);
  }
  return lines[least(errors)];
}

Line GroupSearch::fit_scale_and_offset(bool spans_zero) const {
  const float low = spans_zero ? std::min(range_.low, 0.F) : range_.low, width = range_.high - low;
  if (width < negligible) return {0, low};

  // Each end of the range moves by up to half a code.
  Candidates<Line> lines;
  for (int c = 0; c < candidate_count; ++c) {
    constexpr std::array<float, 4> moves = {0, 0.25, -0.25, 0.5};
    const float first = codes_.lowest() - moves[c % 4] * codes_.step();
    const float last = codes_.highest() + moves[c / 4] * codes_.step();
    const float scale = width / (last - first);
    lines[c] = {scale, low - scale * first};
  }
  const Sums sums = sums_for(lines, low);
  Candidates<float> errors;
  for (int c = 0; c < candidate_count; ++c) {
    const float spread = sums.one * sums.qq[c] - sums.q[c] * sums.q[c];
    if (spread > 1e-4F * sums.one * sums.qq[c]) {
      const float scale = (sums.one * sums.qx[c] - sums.q[c] * sums.x) / spread;
      const float offset = low + (sums.x - scale * sums.q[c]) / sums.one;
      if (!spans_zero || offset <= 0) lines[c] = {scale, offset};
    }
    errors[c] = sums.error(c, lines[c].scale, lines[c].offset - low);
  }
  return lines[least(errors)];
}

int GroupSearch::best_of(const Candidates<Line>& lines) const {
  const float origin = lines[0].offset;
  const Sums sums = sums_for(lines, origin);
  Candidates<float> errors;
  for (int c = 0; c < candidate_count; ++c)
    errors[c] = sums.error(c, lines[c].scale, lines[c].offset - origin);
  return least(errors);
}

} // namespace fh::quantize
