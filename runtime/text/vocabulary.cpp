#include "runtime/text/vocabulary.h"

#include "runtime/text/byte_spelling.h"

namespace fh::language {

Vocabulary::Vocabulary(TokenizerDescription& description)
    : tokens_(std::move(description.tokens)), index_(tokens_.size()) {
  for (std::uint32_t id = 0; id < tokens_.size(); ++id) {
    const std::string_view spelling = tokens_[id];
    if (!spelling.empty())
      index_.insert(std::hash<std::string_view>{}(spelling), id,
                    [&](std::uint32_t other) { return tokens_[other] == spelling; });
  }
  if (description.unknown_token) {
    unknown_ = find(*description.unknown_token);
    if (!unknown_)
      throw Error("the unknown token '" + *description.unknown_token + "' is not in the vocabulary");
  }
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  const auto id = index_.find(std::hash<std::string_view>{}(spelling),
                              [&](std::uint32_t other) { return tokens_[other] == spelling; });
  return id ? std::optional(static_cast<TokenId>(*id)) : std::nullopt;
}

bool Vocabulary::append_byte_tokens(std::string_view bytes, std::vector<TokenId>& ids) const {
  const std::size_t before = ids.size();
  for (const char byte : bytes) {
    const auto id = find(to_byte_token(byte));
    if (!id) {
      ids.resize(before);
      return false;
    }
    ids.push_back(*id);
  }
  return true;
}

} // namespace fh::language
