#include "tests/ptxsim/machine/footprint.h"

#include <algorithm>
#include <utility>

namespace ptxsim {

void Footprint::add(uint64_t start, uint64_t end, const Kernel* kernel) {
  for (auto after = ranges_.lower_bound(end); after != ranges_.begin();) {
    const auto other = std::prev(after);
    if (other->second.end <= start) break;
    if (other->second.end > end) after = ranges_.emplace_hint(after, end, other->second);
    if (other->first < start)
      other->second.end = start;
    else
      ranges_.erase(other);
  }
  ranges_.emplace(start, Range{end, kernel});
}

const Kernel* Footprint::find(uint64_t start, uint64_t end) const {
  const auto after = ranges_.lower_bound(end);
  if (after == ranges_.begin()) return nullptr;
  const Range& last = std::prev(after)->second;
  return last.end > start ? last.kernel : nullptr;
}

void Marks::prepare(uint64_t bytes) {
  if (lines_) return;
  const uint64_t pages = (bytes / page_bytes) + 1;
  lines_ = zeroed<uint16_t>(pages * page_bytes / line_bytes);
  listed_ = zeroed<bool>(pages);
}

void Marks::list(uint64_t page) {
  listed_[page] = true;
  pages_.push_back(page);
}

void Marks::move_to(Footprint& footprint, uint64_t base, const Kernel* kernel) {
  uint64_t start = 0, end = 0;
  const auto begin_run = [&](uint64_t next) {
    if (start != end) footprint.add(base + start, base + end, kernel);
    start = end = next;
  };
  std::sort(pages_.begin(), pages_.end());
  for (const uint64_t page : std::exchange(pages_, {})) {
    listed_[page] = false;
    for (uint64_t offset = page * page_bytes; offset < (page + 1) * page_bytes; offset += line_bytes)
      for (uint32_t bytes = std::exchange(lines_[offset / line_bytes], 0); bytes != 0;) {
        const unsigned first = std::countr_zero(bytes), length = std::countr_one(bytes >> first);
        if (offset + first != end) begin_run(offset + first);
        end += length;
        bytes &= ~uint32_t{bytes_in_line(first, length)};
      }
  }
  begin_run(0);
}

} // namespace ptxsim
