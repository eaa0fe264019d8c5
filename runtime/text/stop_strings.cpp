#include "runtime/text/stop_strings.h"

#include "runtime/text/error.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <utility>

namespace fh::language {

void require_valid_stops(std::span<const std::string> stops) {
  if (stops.size() > 16) throw Error("there may be at most 16 stop strings");
  for (const std::string& stop : stops) {
    if (stop.empty() || stop.size() > 256) throw Error("a stop string must have 1 to 256 bytes");
    require_utf8(stop, "a stop string");
  }
}

std::size_t unfinished_length(std::string_view text, std::string_view marker) {
  std::size_t length = marker.empty() ? 0 : std::min(text.size(), marker.size() - 1);
  while (!text.ends_with(marker.substr(0, length))) --length;
  return length;
}

std::string StopStrings::push(std::string_view piece) {
  if (has_matched_) return {};
  held_ += piece;
  std::size_t first_match = std::string::npos;
  std::size_t doubtful = 0;
  for (const std::string& stop : stops_) {
    first_match = std::min(first_match, held_.find(stop));
    doubtful = std::max(doubtful, unfinished_length(held_, stop));
  }
  has_matched_ = first_match != std::string::npos;
  std::string released = held_.substr(0, has_matched_ ? first_match : held_.size() - doubtful);
  held_.erase(0, has_matched_ ? held_.size() : released.size());
  return released;
}

std::string StopStrings::finish() { return std::exchange(held_, {}); }

} // namespace fh::language
