#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace fh::language {

/// Text that remembers which of its bytes are plain: those can never become part of a control token.
/// A rendered conversation is such a text, in which the messages' contents are plain.
class MarkedText {
public:
  MarkedText() = default;
  static MarkedText markup(std::string_view text) { return {text, false}; }
  static MarkedText plain(std::string_view text) { return {text, true}; }

  const std::string& str() const { return text_; }
  std::size_t size() const { return text_.size(); }
  /// The memory that the text and its marks take. The marks may be the larger part.
  std::size_t bytes_held() const { return text_.size() + (plain_.size() * sizeof(Range)); }

  /// Whether any of the bytes in [begin, end) is plain.
  bool touches_plain(std::size_t begin, std::size_t end) const;

  MarkedText slice(std::size_t begin, std::size_t end) const;
  void append(std::string_view text, bool is_plain);
  MarkedText& operator+=(const MarkedText& other);

private:
  struct Range {
    std::size_t begin, end;
  };

  MarkedText(std::string_view text, bool plain);
  void mark_plain(Range range);
  std::vector<Range>::const_iterator first_range_past(std::size_t offset) const;

  std::string text_;
  std::vector<Range> plain_; // ascending, none empty
};

} // namespace fh::language
