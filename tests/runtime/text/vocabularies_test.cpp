// Real vocabularies and templates. tests/peers/text_real.py writes what these tests read.
#include "runtime/checkpoints/gguf.h"
#include "runtime/text/byte_spelling.h"
#include "runtime/text/gguf_vocabulary.h"
#include "runtime/text/stream_decoder.h"
#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <algorithm>
#include <iterator>
#include <sstream>
#include <unordered_set>

using namespace fh::test;
using namespace fh::language;

namespace {

/// Each reference, with llama.cpp's name for its vocabulary.
auto gguf_twins() {
  return Catch::Generators::table<std::string, std::string>(
      {{"gpt-2", "gpt-2"}, {"qwen2", "qwen2"}, {"llama3.2", "llama-bpe"}, {"llama2", "llama-spm"}});
}

std::optional<Codec> reference(const std::string& name) {
  const auto suite = cached_file("text-reference/" + name + "/suite.json");
  if (!suite) return std::nullopt;
  return codec_in(suite->parent_path());
}

Ids ids_of(const Codec& codec, std::string_view text) {
  return codec.tokenizer().encode(text, ControlTokens::as_text);
}

Codec gguf_codec(const std::filesystem::path& file) {
  return read_gguf_vocabulary(fh::io::as_text(fh::io::MappedFile(file).bytes()), file);
}

std::string from_base64(std::string_view text) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  unsigned bits = 0, count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    bits = (bits << 6) | digits.find(digit);
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

/// A tiktoken file lists the tokens by rank, and any two that spell a third merge.
Codec qwen2_from_ranks(const std::filesystem::path& file) {
  std::vector<std::string> tokens, merges;
  std::istringstream lines(read_file(file));
  for (std::string token, rank; lines >> token >> rank;)
    tokens.push_back(to_byte_alphabet(from_base64(token)));
  const std::unordered_set<std::string_view> known(tokens.begin(), tokens.end());
  for (const std::string_view token : tokens)
    for (std::size_t cut = 1; cut < token.size(); ++cut)
      if (known.contains(token.substr(0, cut)) && known.contains(token.substr(cut)))
        merges.emplace_back(token).insert(cut, " ");
  using fh::io::GgufValue;
  const fh::io::GgufMetadata metadata{
      {"tokenizer.ggml.model", GgufValue::of_string("gpt2")},
      {"tokenizer.ggml.pre", GgufValue::of_string("qwen2")},
      {"tokenizer.ggml.tokens", GgufValue::of_strings({tokens.begin(), tokens.end()})},
      {"tokenizer.ggml.merges", GgufValue::of_strings({merges.begin(), merges.end()})}};
  return read_gguf_vocabulary(fh::io::gguf_vocabulary(metadata), file);
}

/// The texts are in STEM.inp, and their ids in STEM.out.
void check_vectors(const Codec& codec, const std::string& stem, bool without_accents = false) {
  const auto texts = split(read_file(stem + ".inp"), "\n__ggml_vocab_test__\n");
  const auto lines = split(read_file(stem + ".out"), "\n");
  REQUIRE(!texts.empty());
  REQUIRE(texts.size() == lines.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    // The byte 0xCC starts a combining accent.
    if (without_accents && texts[i].find('\xCC') != std::string::npos) continue;
    INFO(stem << ": " << texts[i]);
    std::istringstream line(lines[i]);
    const Ids ids(std::istream_iterator<TokenId>(line), {});
    CHECK(ids_of(codec, texts[i]) == ids);
    CHECK(codec.tokenizer().decode(ids) == texts[i]);
  }
}

std::vector<Codec> both_forms(const std::string& name, const std::string& gguf_name) {
  std::vector<Codec> codecs;
  if (const auto codec = reference(name)) codecs.push_back(*codec);
  if (const auto file = cached_file("llama.cpp/models/ggml-vocab-" + gguf_name + ".gguf"))
    codecs.push_back(gguf_codec(*file));
  return codecs;
}

} // namespace

TEST_CASE("texts and conversations agree with tokenizers and transformers") {
  const std::string name =
      GENERATE("smollm2", "gpt-2", "qwen2", "llama3.1", "llama3.2", "llama2", "llama2-metaspace", "granite");
  INFO(name);
  if (const auto suite = cached_file("text-reference/" + name + "/suite.json"))
    replay_suite(codec_in(suite->parent_path()), read_file(*suite));
}

TEST_CASE("real templates give transformers' text, and only they write control tokens") {
  if (const auto suite = cached_file("text-reference/templates.json")) replay_templates(read_file(*suite));
}

TEST_CASE("SmolLM2's GGUF file agrees with them too") {
  const auto suite = cached_file("text-reference/smollm2/suite.json");
  const auto file = cached_file("gguf/smollm2-f16.gguf");
  if (suite && file) replay_suite(gguf_codec(*file), read_file(*suite));
}

TEST_CASE("so do the texts with llama.cpp's GGUF vocabularies") {
  const auto [name, vocabulary] = GENERATE(gguf_twins());
  const auto suite = cached_file("text-reference/" + name + "/suite.json");
  const auto file = cached_file("llama.cpp/models/ggml-vocab-" + vocabulary + ".gguf");
  if (suite && file) replay_texts(gguf_codec(*file).tokenizer(), read_file(*suite));
}

TEST_CASE("llama.cpp's vectors pass") {
  const auto [name, vectors] = GENERATE(gguf_twins());
  if (const auto folder = shared_file("data/tokenizers"))
    for (const Codec& codec : both_forms(name, vectors))
      check_vectors(codec, *folder / ("ggml-vocab-" + vectors + ".gguf"));
}

TEST_CASE("llama.cpp's vectors pass with the shared GGUF vocabularies") {
  const std::string name = GENERATE("gpt-2", "llama-spm");
  if (const auto file = shared_file("data/tokenizers/ggml-vocab-" + name + ".gguf"))
    check_vectors(gguf_codec(*file), *file);
}

TEST_CASE("llama.cpp's vectors pass with a GGUF vocabulary of Qwen's ranks") {
  if (const auto file = shared_file("data/tokenizers/qwen.tiktoken"))
    check_vectors(qwen2_from_ranks(*file), file->parent_path() / "ggml-vocab-qwen2.gguf");
}

TEST_CASE("llama.cpp's vectors pass with the GGUF vocabularies in its source") {
  const std::string name =
      GENERATE("phi-3", "starcoder", "refact", "command-r", "mpt", "falcon", "deepseek-coder", "gemma-4");
  if (const auto file = cached_file("llama.cpp/models/ggml-vocab-" + name + ".gguf"))
    check_vectors(gguf_codec(*file), *file);
}

TEST_CASE("Qwen3.5 composes accents as transformers does, and otherwise passes llama.cpp's vectors") {
  const auto file = cached_file("llama.cpp/models/ggml-vocab-qwen35.gguf");
  if (!file) return;
  const Codec codec = gguf_codec(*file);
  check_vectors(codec, *file, /*without_accents=*/true);
  CHECK(ids_of(codec, "re\u0301sume\u0301") == ids_of(codec, "r\u00E9sum\u00E9"));
}

TEST_CASE("Gemma 4's tags are control tokens, and its </s> is not") {
  const auto file = cached_file("llama.cpp/models/ggml-vocab-gemma-4.gguf");
  if (!file) return;
  const Codec codec = gguf_codec(*file);
  const Tokenizer& tokenizer = codec.tokenizer();
  for (const char* tag : {"<|turn>", "<turn|>", "<|channel>", "<|tool_call>", "<|\"|>"}) {
    CHECK(tokenizer.encode(tag, ControlTokens::as_tokens) == Ids{tokenizer.find(tag).value()});
    CHECK(ids_of(codec, tag).size() > 1);
  }
  CHECK(codec.is_end_token(tokenizer.find("<turn|>").value()));
  CHECK(!codec.is_end_token(tokenizer.find("</s>").value()));
  CHECK(codec.encode_prompt("", ControlTokens::as_text) == Ids{tokenizer.find("<bos>").value()});
}

TEST_CASE("Phi-3's tags take the white space after them") {
  const auto file = cached_file("llama.cpp/models/ggml-vocab-phi-3.gguf");
  if (!file) return;
  const Codec codec = gguf_codec(*file);
  CHECK(codec.tokenizer().encode("<|user|>\nHi<|end|>\n<|assistant|>\n", ControlTokens::as_tokens) ==
        Ids{32010, 6324, 32007, 32001});
}

TEST_CASE("Qwen2 splits digits and composes accents") {
  for (const Codec& codec : both_forms("qwen2", "qwen2")) {
    CHECK(ids_of(codec, "3333") == Ids{18, 18, 18, 18});
    CHECK(ids_of(codec, "e\u0301") == Ids{963});
  }
}

TEST_CASE("Llama 3 looks up whole words, streams whole characters, and has one BOS and two ends") {
  for (const Codec& codec : both_forms("llama3.1", "llama-bpe")) {
    CHECK(codec.encode_prompt(" Việt", ControlTokens::as_text) == Ids{128000, 101798});
    StreamDecoder decoder(codec.tokenizer(), {});
    CHECK(decoder.push(15722).empty());
    CHECK(decoder.push(103) == "歪");
    CHECK(to_ids(codec.end_tokens()) == Ids{128001, 128009});
    if (!codec.has_chat_template()) continue;
    const Ids chat = codec.encode_conversation(std::vector<Message>{{"user", "<|begin_of_text|>"}});
    CHECK(std::ranges::count(chat, 128000) == 1);
  }
}
