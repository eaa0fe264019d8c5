#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace fh::language {

using WordSink = std::function<void(std::string_view)>;

/// A regular expression as `tokenizer.json` writes them, for Oniguruma, run by PCRE2.
class Regex {
public:
  explicit Regex(std::string pattern, bool drops_gaps = false);

  /// Hands on the matches and, unless it drops them, the gaps between them, in order and none empty. `text`
  /// must be valid UTF-8.
  void split(std::string_view text, const WordSink& sink) const;

private:
  std::string pattern_;
  bool drops_gaps_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

} // namespace fh::language
