// A tokenizer.json or a GGUF vocabulary, a text, a tokenizer_config.json and a config.json.
#include "runtime/text/codec.h"
#include "runtime/text/unicode.h"
#include "tests/fuzz/target.h"

namespace fh::fuzz {
namespace {

void encode_and_decode(const language::Codec& codec, std::string_view text, language::ControlTokens control) {
  const std::vector<language::TokenId> ids = codec.encode_prompt(text, control);
  for (const language::TokenId id : ids)
    check(static_cast<size_t>(id) < codec.tokenizer().size(), "an id is known");
  const std::string decoded = codec.tokenizer().decode(ids);
  check(language::valid_length(decoded) == decoded.size(), "decoded text is UTF-8");
}

} // namespace

void exercise(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 4);
  const std::map<std::string_view, std::string_view> files{
      {input.starts_with("GGUF") ? "tokenizer.gguf" : "tokenizer.json", parts[0]},
      {"tokenizer_config.json", parts[2]},
      {"config.json", parts[3]}};
  const auto look_up = [&](std::string_view name) {
    return files.contains(name) && !files.at(name).empty() ? std::optional(files.at(name)) : std::nullopt;
  };
  const language::Codec codec = language::Codec::from_files(look_up, "model");

  codec.tokenizer().decode(std::vector<language::TokenId>{0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89});
  // A split pattern may spend a million steps on each character.
  const std::string_view text = parts[1].substr(0, 200);
  encode_and_decode(codec, text, language::ControlTokens::as_tokens);
  encode_and_decode(codec, text, language::ControlTokens::as_text);
  if (codec.has_chat_template()) codec.encode_conversation({{{"user", std::string(text)}}}, {.now = 0});
}

} // namespace fh::fuzz
