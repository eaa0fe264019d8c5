// Finds the tokens that a matcher takes, and tries each prefix that tokens share only once.
//
// The trie is flat: the tokens are sorted, and each knows how many bytes it shares with the one before. After
// "ab" has failed at its b, "abc" and "abd" share two bytes and are passed over, and "ac" goes on from "a".
#pragma once

#include "runtime/text/codec.h"
#include "runtime/text/schema/matcher.h"

#include <mutex>

namespace fh::language::schema {

/// Gives the bytes that a token adds to a reply. A control token and an end token add none.
std::string text_of(const Codec& codec, TokenId token);

class TokenTrie {
public:
  explicit TokenTrie(const Codec& codec);

  /// Tokens that add no text are left out. A step tries one byte on one alternative. They are limited, since
  /// a server's other replies wait meanwhile.
  std::vector<TokenId> tokens_that_fit(const Matcher& matcher, std::size_t max_steps = 1U << 28) const;

private:
  struct Entry {
    std::string bytes;
    TokenId token;
    std::uint32_t shared = 0;
  };

  std::vector<Entry> entries_;
};

/// A codec's trie, which is made when first needed, as for a greedy reply it may never be. Threads may share
/// it.
class LazyTokenTrie {
public:
  /// The codec must outlive it.
  explicit LazyTokenTrie(const Codec& codec) : codec(codec) {}

  const TokenTrie& get() const {
    std::call_once(once_, [this] { trie_ = std::make_unique<TokenTrie>(codec); });
    return *trie_;
  }

  const Codec& codec;

private:
  mutable std::once_flag once_;
  mutable std::unique_ptr<TokenTrie> trie_;
};

} // namespace fh::language::schema
