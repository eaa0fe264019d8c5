#include "runtime/checkpoints/gguf.h"
#include "runtime/text/gguf_vocabulary.h"
#include "runtime/text/stream_decoder.h"
#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"

using namespace fh::test;
using namespace fh::language;
using fh::io::GgufMetadata;
using fh::io::GgufValue;

namespace {

using Type = GgufValue::Type;

GgufValue whole(double value) { return GgufValue::of_number(Type::u32, value); }

/// Reads a codec from the `usual` metadata with `changes` laid over it. The keys omit "tokenizer.".
Codec codec_with(GgufMetadata changes, const GgufMetadata& usual) {
  changes.insert(usual.begin(), usual.end());
  GgufMetadata metadata;
  for (const auto& [key, value] : changes) metadata.emplace("tokenizer." + key, value);
  return read_gguf_vocabulary(fh::io::gguf_vocabulary(metadata), "m.gguf");
}

Codec sentencepiece(const GgufMetadata& changes = {}) {
  return codec_with(
      changes,
      {{"ggml.model", GgufValue::of_string("llama")},
       {"ggml.tokens", GgufValue::of_strings({"<unk>", "<s>", "</s>", "▁", "a", "b", "ab", "ba", "aa",
                                              "<0x21>", "bb", "[x]", "[PAD]"})},
       {"ggml.scores", GgufValue::of_numbers(Type::f32, {0, 0, 0, 0, 0, 0, -2, -1, -2, 0, 0, 0, 0})},
       {"ggml.token_type", GgufValue::of_numbers(Type::i32, {2, 3, 3, 1, 1, 1, 1, 1, 1, 6, 3, 4, 5})}});
}

Codec byte_level(const GgufMetadata& changes = {}) {
  return codec_with(
      changes, {{"ggml.model", GgufValue::of_string("gpt2")},
                {"ggml.tokens",
                 GgufValue::of_strings({"1", "2", "12", "21", "<b>", "<e>", "<t>", "<m>", "<|im_end|>"})},
                {"ggml.token_type", GgufValue::of_numbers(Type::i32, {1, 1, 1, 1, 3, 3, 3, 3, 3})},
                {"ggml.merges", GgufValue::of_strings({"1 2"})},
                {"ggml.bos_token_id", whole(4)}});
}

Ids encode(const Codec& codec, std::string_view text) {
  return codec.tokenizer().encode(text, ControlTokens::as_text);
}

} // namespace

TEST_CASE("SentencePiece merges by score, and then from the left") {
  const Codec codec = sentencepiece();
  CHECK(encode(codec, "aba") == Ids{3, 4, 7});
  CHECK(encode(codec, "aab") == Ids{3, 8, 5});
  CHECK(encode(codec, repeated("a", 200'000)).size() == 100'001);
}

TEST_CASE("SentencePiece has byte, unknown, control, user-defined and unused tokens") {
  const Codec codec = sentencepiece();
  CHECK(encode(codec, "!??") == Ids{3, 9, 0});
  CHECK(encode(codec, "bb") == Ids{3, 5, 5});
  CHECK(codec.tokenizer().encode("bb", ControlTokens::as_tokens) == Ids{10});
  CHECK(encode(codec, "[x]a") == Ids{11, 3, 4});
  CHECK(codec.tokenizer().decode(Ids{3, 4, 9, 12, 3, 11}) == "a! [x]");
  CHECK(StreamDecoder(codec.tokenizer(), {.continues_text = true}).push(3) == " ");
}

TEST_CASE("the file says whether a space and a BOS go first") {
  const GgufValue no = GgufValue::of_number(Type::boolean, 0);
  CHECK(sentencepiece().encode_prompt("a", ControlTokens::as_text) == Ids{1, 3, 4});
  CHECK(sentencepiece({{"ggml.add_bos_token", no}}).encode_prompt("a", ControlTokens::as_text) == Ids{3, 4});
  const Codec bare = sentencepiece({{"ggml.add_space_prefix", no}});
  CHECK(encode(bare, "a") == Ids{4});
  CHECK(bare.tokenizer().decode(Ids{3, 4}) == " a");
}

TEST_CASE("tokenizer.ggml.pre chooses the words, their lookup and the BOS") {
  const auto prompt = [](const char* pre) {
    return byte_level({{"ggml.pre", GgufValue::of_string(pre)}})
        .encode_prompt("21 12", ControlTokens::as_text);
  };
  CHECK(prompt("gpt-2") == Ids{1, 0, 2});
  CHECK(prompt("smollm") == Ids{1, 0, 0, 1});
  CHECK(prompt("llama-bpe") == Ids{4, 3, 2});
  CHECK_THROWS_WITH(prompt("novel"), contains("m.gguf: tokenizer.ggml.pre is 'novel'"));
  CHECK(encode(byte_level(), "121212") == Ids{2, 0, 1, 2});
}

TEST_CASE("gpt-4o and tekken end a word at a capital, and qwen35 keeps marks in it") {
  const auto encoded = [](const char* pre, const char* text) {
    return encode(codec_with({{"ggml.pre", GgufValue::of_string(pre)}},
                             {{"ggml.model", GgufValue::of_string("gpt2")},
                              {"ggml.tokens", GgufValue::of_strings({"a", "B", "1", "'", "s", "Ì", "x", "aB",
                                                                     "11", "a'", "sÌ"})},
                              {"ggml.merges", GgufValue::of_strings({"a B", "1 1", "a '", "s Ì"})}}),
                  text);
  };
  CHECK(encoded("gpt-4o", "aB11a's") == Ids{0, 1, 8, 9, 4});
  CHECK(encoded("tekken", "aB11a's") == Ids{0, 1, 2, 2, 0, 3, 4});
  CHECK(encoded("qwen35", "aB11a's") == Ids{7, 2, 2, 0, 3, 4});
  // The mark's first byte is spelled Ì, and the vocabulary lacks its second.
  CHECK(encoded("qwen35", "s\u0305") == Ids{10});
  CHECK(encoded("qwen2", "s\u0305") == Ids{4, 5});
}

TEST_CASE("<|end|> does not end a reply of gpt-oss") {
  const Codec codec = byte_level(
      {{"ggml.tokens",
        GgufValue::of_strings({"1", "2", "12", "21", "<b>", "<|end|>", "<|call|>", "<|return|>", "<m>"})}});
  CHECK(to_ids(codec.end_tokens()) == Ids{6, 7});
  CHECK(codec.tokenizer().is_control(5));
}

TEST_CASE("a GGUF file gives its end tokens and its template") {
  const Codec codec = byte_level(
      {{"ggml.eos_token_id", whole(5)},
       {"ggml.eot_token_id", whole(6)},
       {"ggml.eom_token_id", whole(7)},
       {"ggml.padding_token_id", whole(UINT32_MAX)},
       {"chat_template", GgufValue::of_string("{{ bos_token + messages[0].content + eos_token }}")}});
  CHECK(to_ids(codec.end_tokens()) == Ids{5, 6, 7, 8});
  CHECK(codec.encode_conversation(std::vector<Message>{{"user", "1<t>"}}) == Ids{4, 0, 5});
}

TEST_CASE("a usual end token is a control token and ends a reply, whatever its type") {
  const double type = GENERATE(1, 4);
  const Codec codec =
      byte_level({{"ggml.token_type", GgufValue::of_numbers(Type::i32, {1, 1, 1, 1, 3, 3, 3, 3, type})},
                  {"ggml.fim_sep_token_id", whole(6)}});
  CHECK(to_ids(codec.end_tokens()) == Ids{6, 8});
  CHECK(codec.tokenizer().encode("1<|im_end|>", ControlTokens::as_tokens) == Ids{0, 8});
  CHECK(encode(codec, "1<|im_end|>") == Ids{0});
}

TEST_CASE("a faulty vocabulary is refused by its key") {
  CHECK_THROWS_WITH(sentencepiece({{"ggml.model", GgufValue::of_string("bert")}}),
                    contains("model is 'bert'"));
  CHECK_THROWS_WITH(sentencepiece({{"ggml.tokens", whole(1)}}), contains("tokens has the wrong type"));
  CHECK_THROWS_WITH(sentencepiece({{"ggml.eos_token_id", whole(13)}}), contains("eos_token_id is past"));
  CHECK_THROWS_WITH(sentencepiece({{"ggml.scores", GgufValue::of_numbers(Type::f32, {0})}}),
                    contains("scores has 1 values for 13 tokens"));
  CHECK_THROWS_WITH(byte_level({{"ggml.merges", GgufValue::of_strings({"12"})}}), contains("no pair"));
}

TEST_CASE("an added token that is part of a character never cuts one") {
  const Codec codec =
      byte_level({{"ggml.tokens", GgufValue::of_strings({"1", "2", "12", "\xE6", "\xAA", "æ", "Ń", "ª"})},
                  {"ggml.token_type", GgufValue::of_numbers(Type::i32, {1, 1, 1, 4, 4, 1, 1, 1})}});
  CHECK(encode(codec, "歪") == Ids{5, 6, 7});
}
