#include "runtime/text/schema/token_trie.h"

#include "runtime/text/error.h"

#include <algorithm>
#include <utility>

namespace fh::language::schema {

std::string text_of(const Codec& codec, TokenId token) {
  return codec.tokenizer().is_control(token) || codec.is_end_token(token) ? ""
                                                                          : codec.tokenizer().bytes(token);
}

TokenTrie::TokenTrie(const Codec& codec) {
  for (TokenId token = 0; std::cmp_less(token, codec.tokenizer().size()); ++token)
    if (std::string bytes = text_of(codec, token); !bytes.empty())
      entries_.push_back({std::move(bytes), token});
  std::ranges::sort(entries_, {}, &Entry::bytes);
  std::string_view before;
  for (Entry& entry : entries_) {
    entry.shared = std::ranges::mismatch(before, entry.bytes).in1 - before.begin();
    before = entry.bytes;
  }
}

std::vector<TokenId> TokenTrie::tokens_that_fit(const Matcher& matcher, std::size_t max_steps) const {
  // Element i is the matcher after i bytes of the latest token, as far as it has taken them.
  std::vector<Matcher> after = {matcher};
  std::size_t taken = 0;
  std::size_t steps = 0;
  std::vector<TokenId> tokens;
  for (const Entry& entry : entries_) {
    if (entry.shared > taken) continue;
    for (taken = entry.shared; taken < entry.bytes.size(); ++taken) {
      if (after.size() == taken + 1) after.push_back(matcher);
      Matcher& next = after[taken + 1] = after[taken];
      const bool fits = next.accept(entry.bytes[taken]);
      steps += std::max(after[taken].candidate_count(), next.candidate_count());
      if (steps > max_steps)
        throw Error(
            "the schema keeps too many alternatives open at once: finding the tokens that fit takes over " +
            std::to_string(max_steps) + " steps");
      if (!fits) break;
    }
    if (taken == entry.bytes.size()) tokens.push_back(entry.token);
  }
  return tokens;
}

} // namespace fh::language::schema
