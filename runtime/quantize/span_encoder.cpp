#include "runtime/quantize/span_encoder.h"

#include <cmath>
#include <limits>

namespace fh::quantize {
namespace {

/// A scale that is too small for its type to hold exactly is rounded away from zero, so that nothing is
/// clipped. It is zero only if all the values would be.
float stored_scale(const Real& real, double scale, double magnitude) {
  const double smallest = smallest_real(real);
  if (magnitude < smallest / 2) return 0;
  if (std::abs(scale) < (real.dtype == f16 ? 64 : 1) * smallest)
    scale = std::copysign(std::ceil(std::abs(scale) / smallest) * smallest, scale);
  return nearest_real(real, scale);
}

float ratio(float a, float b) { return b != 0 ? a / b : 0; }

void round_to_codes(const Codebook& book, Line line, std::span<const float> values, float* codes) {
  const auto place = [line](float x) { return ratio(x - line.offset, line.scale); };
  if (book.is_table())
    std::ranges::transform(values, codes, [&](float x) { return book.nearest_in_table(place(x)); });
  else
    std::ranges::transform(values, codes, [&](float x) { return book.nearest_integer(place(x)); });
}

} // namespace

float reach_of(const BlockLayout& layout) {
  const Format& format = layout.format;
  // The margin keeps each step of the formula finite.
  double reach = std::numeric_limits<float>::max() / 8;
  reach = std::min(reach, double{largest_real(format.scale)} * layout.codes.codebook().step() *
                              static_cast<double>(format.codes.level_count() - 1) / 2 *
                              std::abs(layout.group_scales.codebook().extreme()));
  if (format.offset.exists())
    reach = std::min(reach, double{largest_real(format.offset)} *
                                std::abs(layout.group_offsets.codebook().extreme()));
  return static_cast<float>(reach);
}

SpanEncoder::SpanEncoder(const BlockLayout& layout)
    : layout_(layout), format_(layout.format), codes_(layout.codes.codebook()),
      scales_(layout.group_scales.codebook()), offsets_(layout.group_offsets.codebook()) {}

GroupSearch SpanEncoder::search(size_t group) const {
  return {codes_, std::span(shrunk_).subspan(group * layout_.group, layout_.group)};
}

/// Chooses a row's scale and offset from its minimum and maximum alone, as PyTorch does. Zero is always
/// represented exactly.
Line SpanEncoder::line_of_header(Range range) const {
  range = range.joined({0, 0});
  const double lowest = codes_.lowest(), highest = codes_.highest();
  double scale = (double{range.high} - range.low) / (highest - lowest);
  if (!format_.offset.exists())
    scale = range.magnitude() / (codes_.has_both_signs() ? std::min(-lowest, highest) : codes_.extreme());
  float stored = stored_scale(format_.scale, scale / std::abs(scales_.extreme()), range.magnitude());
  if (stored == 0) return {codes_.nearest(0) == 0 ? 1.F : 0.F, 0};

  const float step = stored * std::abs(scales_.extreme());
  const float zero_point = codes_.nearest(codes_.lowest() - std::nearbyint(range.low / step));
  const float offset = format_.group_offsets.exists() && offsets_.has_both_signs()
                           ? range.magnitude() / offsets_.highest()
                           : -step * zero_point / offsets_.extreme();
  return {stored, nearest_real(format_.offset, offset)};
}

Line SpanEncoder::line_of_block() const {
  const auto largest = [&](float Line::* part) {
    return unit_ * (std::ranges::max(wanted_, {}, [&](Line line) { return std::abs(line.*part); }).*part);
  };
  return {stored_scale(format_.scale, largest(&Line::scale) / scales_.extreme(), unit_),
          nearest_real(format_.offset, largest(&Line::offset) / offsets_.extreme())};
}

void SpanEncoder::fit_groups(Range range, float shared_offset) {
  wanted_.resize(shrunk_.size() / layout_.group);
  const bool is_alone = wanted_.size() == 1 && !format_.has_header();
  const bool has_own_offset = format_.group_offsets.exists() || (format_.offset.exists() && is_alone);
  // If the groups' offsets are stored as unsigned integers, they all have one sign, so each group's range
  // must include zero.
  const bool spans_zero = format_.group_offsets.exists() && !offsets_.has_both_signs() && range.low <= 0;
  for (size_t group = 0; group < wanted_.size(); ++group)
    wanted_[group] = has_own_offset
                         ? search(group).fit_scale_and_offset(spans_zero)
                         : search(group).fit_scale(shared_offset, is_alone || scales_.has_both_signs());
}

Line SpanEncoder::integers_of(size_t group, Line span) const {
  const Line shrunk{static_cast<float>(span.scale / unit_), static_cast<float>(span.offset / unit_)};
  const float scale = scales_.nearest(ratio(wanted_[group].scale, shrunk.scale));
  const float offset = offsets_.nearest(ratio(wanted_[group].offset, shrunk.offset));

  // The candidates are the 4 x 4 pairs of integers around that scale and offset. If the format stores only
  // one of the two for a group, they are the 16 integers around it.
  int scale_count = format_.group_scales.exists() ? candidate_count : 1;
  if (format_.group_scales.exists() && format_.group_offsets.exists()) scale_count = 4;
  Candidates<Line> integers, lines;
  for (int c = 0; c < candidate_count; ++c) {
    integers[c] = {scales_.nearest(scale + nearby(c % scale_count)),
                   offsets_.nearest(offset + nearby(c / scale_count))};
    lines[c] = {shrunk.scale * integers[c].scale, shrunk.offset * integers[c].offset};
  }
  return integers[search(group).best_of(lines)];
}

void SpanEncoder::encode(std::span<const float> values, Range row_range, std::byte* span) {
  const bool has_groups = format_.group_scales.exists() || format_.group_offsets.exists();
  const Range range = format_.has_header() ? row_range : range_of(values);
  Line line = format_.has_header() ? line_of_header(range) : Line();
  if (has_groups || !format_.has_header()) {
    unit_ = std::max(range.magnitude(), std::numeric_limits<float>::min());
    shrunk_.resize(values.size());
    std::ranges::transform(values, shrunk_.begin(),
                           [by = static_cast<float>(1 / unit_)](float x) { return x * by; });
    auto shared_offset = static_cast<float>(line.offset / unit_);
    if (!format_.has_header() && format_.offset.exists() && has_groups && !format_.group_offsets.exists())
      shared_offset = GroupSearch(codes_, shrunk_).fit_scale_and_offset(false).offset;
    fit_groups(range, shared_offset);
    if (!format_.has_header()) line = line_of_block();
  }
  write_real(format_.scale, line.scale, span);
  write_real(format_.offset, line.offset, span);

  std::array<float, Format::max_values> codes, scales, offsets;
  const int64_t groups = format_.values / layout_.group;
  for (int64_t block = 0; block < std::ssize(values) / format_.values; ++block) {
    for (int64_t j = 0; j < groups; ++j) {
      const Line integers = has_groups ? integers_of(block * groups + j, line) : Line{1, 1};
      scales[j] = integers.scale, offsets[j] = integers.offset;
      round_to_codes(codes_, {line.scale * integers.scale, line.offset * integers.offset},
                     values.subspan((block * groups + j) * layout_.group, layout_.group),
                     &codes[j * layout_.group]);
    }
    std::byte* const bytes = span + format_.header_bytes + block * format_.bytes;
    layout_.codes.write(codes.data(), bytes);
    layout_.group_scales.write(scales.data(), bytes);
    layout_.group_offsets.write(offsets.data(), bytes);
  }
}

} // namespace fh::quantize
