#include "runtime/text/marked_text.h"

#include <algorithm>

namespace fh::language {

MarkedText::MarkedText(std::string_view text, bool plain) : text_(text) {
  if (plain && !text.empty()) plain_.push_back({0, text.size()});
}

std::vector<MarkedText::Range>::const_iterator MarkedText::first_range_past(std::size_t offset) const {
  return std::ranges::upper_bound(plain_, offset, {}, &Range::end);
}

bool MarkedText::touches_plain(std::size_t begin, std::size_t end) const {
  const auto range = first_range_past(begin);
  return begin < end && range != plain_.end() && range->begin < end;
}

MarkedText MarkedText::slice(std::size_t begin, std::size_t end) const {
  MarkedText part;
  if (begin >= end) return part;
  part.text_ = text_.substr(begin, end - begin);
  for (auto range = first_range_past(begin); range != plain_.end() && range->begin < end; ++range)
    part.plain_.push_back({std::max(range->begin, begin) - begin, std::min(range->end, end) - begin});
  return part;
}

void MarkedText::mark_plain(Range range) {
  if (!plain_.empty() && plain_.back().end == range.begin)
    plain_.back().end = range.end;
  else
    plain_.push_back(range);
}

void MarkedText::append(std::string_view text, bool is_plain) {
  if (is_plain && !text.empty()) mark_plain({size(), size() + text.size()});
  text_ += text;
}

MarkedText& MarkedText::operator+=(const MarkedText& other) {
  // The loop runs over a copy, since `other` may be this text.
  for (const auto& range : std::vector(other.plain_)) mark_plain({size() + range.begin, size() + range.end});
  text_ += other.text_;
  return *this;
}

} // namespace fh::language
