// Ends a text that arrives in pieces before the first of some strings. With the stop "END", the pieces "the
// E" and "ND." release "the " and then nothing, since the "E" is held back until it is known not to begin a
// stop.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace fh::language {

/// There may be 16 stops, each of 1 to 256 bytes of UTF-8. Anything else is an Error.
void require_valid_stops(std::span<const std::string> stops);

class StopStrings {
public:
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// Gives the text that is now known to come before any stop.
  std::string push(std::string_view piece);
  /// Gives the text that was held back.
  std::string finish();
  bool has_matched() const { return has_matched_; }

private:
  std::vector<std::string> stops_;
  std::string held_;
  bool has_matched_ = false;
};

/// Gives the length of the longest end of `text` with which `marker` begins, short of the whole marker.
std::size_t unfinished_length(std::string_view text, std::string_view marker);

} // namespace fh::language
