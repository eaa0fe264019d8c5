#pragma once

#include "runtime/quantize/block_layout.h"
#include "runtime/quantize/group_search.h"

namespace fh::quantize {

/// The largest magnitude that the format holds without clipping.
float reach_of(const BlockLayout& layout);

/// Two-level block quantization, as in GGUF's k-quants. A span is the values that share a float scale and
/// offset: a block, or a row if rows have headers. Each group within it multiplies those by small integers of
/// its own. In q4_k, a span has 256 values, and each group of 32 has a 6-bit scale and a 6-bit offset.
///
/// 1. Each group finds its ideal scale and offset; see group_search.h.
/// 2. The span's scale and offset are set so that the groups' integers can reach the largest of those.
/// 3. Each group takes the best of the integers near its ideal ones.
/// 4. Each value takes the nearest code, given its group's scale and offset after all rounding.
class SpanEncoder {
public:
  explicit SpanEncoder(const BlockLayout& layout);

  /// The values must be whole blocks, and within the format's reach. A row's header is computed from
  /// `row_range`. The bytes of `span` must be zeros.
  void encode(std::span<const float> values, Range row_range, std::byte* span);

private:
  Line line_of_header(Range range) const;
  Line line_of_block() const;
  void fit_groups(Range range, float shared_offset);
  /// The group's scale and offset in multiples of the span's.
  Line integers_of(size_t group, Line span) const;
  GroupSearch search(size_t group) const;

  const BlockLayout& layout_;
  const Format& format_;
  const Codebook& codes_;
  const Codebook& scales_;
  const Codebook& offsets_;

  double unit_ = 1;           ///< the span's largest magnitude
  std::vector<float> shrunk_; ///< the span's values, divided by `unit_`
  std::vector<Line> wanted_;  ///< each group's ideal line, divided by `unit_`
};

} // namespace fh::quantize
