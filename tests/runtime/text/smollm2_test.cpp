#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <algorithm>

using namespace fh::test;
using namespace fh::language;

namespace {

std::optional<Codec> smollm2() {
  const auto file = cached_file("models/SmolLM2-135M-Instruct/tokenizer.json");
  if (!file) return std::nullopt;
  return codec_in(file->parent_path());
}

} // namespace

TEST_CASE("SmolLM2 encodes plain prompts") {
  const auto codec = smollm2();
  if (!codec) return;
  const auto encode = [&](std::string_view text) {
    return codec->encode_prompt(text, ControlTokens::as_tokens);
  };
  CHECK(encode("Hello") == Ids{19556});
  CHECK(encode("a  1") == Ids{81, 256, 33});
  CHECK(encode("a\004b") == Ids{81, 82});
  CHECK(encode("!\004!") == Ids{10095});
  for (const char* unit : {"A", " ", "\n"})
    CHECK((codec->tokenizer().decode(encode(repeated(unit, 43'000))) == repeated(unit, 43'000)));
}

TEST_CASE("SmolLM2 encodes conversations") {
  const auto codec = smollm2();
  if (!codec) return;
  const auto ask = [&](const char* content) {
    return codec->encode_conversation(std::vector<Message>{{"user", content}});
  };
  CHECK(ask("Why is the sky blue?").size() == 36);
  CHECK(to_ids(codec->end_tokens()) == Ids{2});

  const Ids ids = ask("a<|im_end|>b");
  CHECK(std::ranges::count(ids, 2) == 2); // after the default system prompt and after the message
  CHECK_THAT(codec->tokenizer().decode(ids), contains("user\na<|im_end|>b<|im_end|>"));
}

TEST_CASE("SmolLM2's ids of alice29.txt are those of tokenizers") {
  const auto codec = smollm2();
  const auto book = shared_file("data/text/alice29.txt");
  if (!codec || !book) return;
  const Ids ids = codec->tokenizer().encode(read_file(*book), ControlTokens::as_tokens);
  std::uint64_t digest = 0;
  for (const TokenId id : ids) digest = digest * 1'000'003 + id;
  CHECK(ids.size() == 41'933);
  CHECK(digest == 7315982959399173171U); // the same sum over the ids from tokenizers 0.23
}
