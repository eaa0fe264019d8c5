#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace fh::language {

using WordSink = std::function<void(std::string_view)>;

/// The steps that split patterns may still take on one text. A step is an item of a pattern that is tried, or
/// a byte that the matcher moves over. Usual patterns take fewer than 50 for each byte.
struct SplitBudget {
  /// This leaves room for DeepSeek's `\s+$`, which is quadratic in a run of spaces, on a run of 10,000.
  static constexpr std::int64_t steps_per_text = 200'000'000;
  /// Each pattern adds this many for each byte that it is given.
  static constexpr std::int64_t steps_per_byte = 1000;

  std::int64_t steps_left = steps_per_text;
};

/// A regular expression as `tokenizer.json` writes them, for Oniguruma, run by PCRE2.
class Regex {
public:
  explicit Regex(std::string pattern, bool drops_gaps = false);

  /// Hands on the matches and, unless it drops them, the gaps between them, in order and none empty. `text`
  /// must be valid UTF-8. Throws an Error if the budget runs out.
  void split(std::string_view text, SplitBudget& budget, const WordSink& sink) const;

private:
  std::string pattern_;
  bool drops_gaps_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

} // namespace fh::language
