#include "runtime/text/stream_decoder.h"

#include "runtime/text/unicode.h"

#include <utility>

namespace fh::language {

StreamDecoder::StreamDecoder(Tokenizer tokenizer, Options options)
    : tokenizer_(std::move(tokenizer)), shows_control_tokens_(options.shows_control_tokens),
      strips_next_space_(!options.continues_text && tokenizer_.strips_first_space()) {}

std::string StreamDecoder::push(TokenId id) {
  if (!shows_control_tokens_ && tokenizer_.is_control(id)) return {};
  pending_ += tokenizer_.bytes(id);

  std::string_view rest = pending_;
  if (!rest.empty() && std::exchange(strips_next_space_, false) && rest[0] == ' ') rest.remove_prefix(1);
  std::string text;
  while (!rest.empty()) {
    const Character character = first_character(rest);
    if (character.state == Character::State::incomplete) break;
    text +=
        character.state == Character::State::valid ? rest.substr(0, character.length) : replacement_character;
    rest.remove_prefix(character.length);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string StreamDecoder::finish() {
  return std::string(std::exchange(pending_, {}).empty() ? "" : replacement_character);
}

} // namespace fh::language
