#include "runtime/text/trusted_patterns.h"

#include "runtime/text/gguf_splitting.h"
#include "runtime/text/tokenizer_description.h"

#include <algorithm>
#include <array>

namespace fh::language {

bool is_trusted_pattern(std::string_view pattern) {
  constexpr std::array<std::string_view, 5> others = {
      pretokenize::bert_pattern, pretokenize::unspaced_pattern,
      // These look to the end of a run of spaces or digits from each place in it, so a long run would exhaust
      // any budget that is linear in the text. They are those of DeepSeek LLM, Tiny Aya and SuperBPE.
      R"(\s+$)", R"(\d{1,3}(?=(?:\d{3})*\b))", R"((?=(\d{3})+(?!\d)))"};
  const auto lists = [&](const auto& patterns) { return std::ranges::count(patterns, pattern) != 0; };
  return lists(others) || std::ranges::any_of(gguf_splittings(), lists, &GgufSplitting::patterns);
}

} // namespace fh::language
