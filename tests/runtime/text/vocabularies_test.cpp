// Real vocabularies and templates. tests/peers/text_real.py writes what these tests read.
#include "runtime/text/stream_decoder.h"
#include "tests/runtime/text/support.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <algorithm>
#include <iterator>
#include <sstream>

using namespace fh::test;
using namespace fh::text;

namespace {

std::optional<Codec> reference(const std::string& name) {
  const auto suite = cached_file("text-reference/" + name + "/suite.json");
  if (!suite) return std::nullopt;
  return codec_in(suite->parent_path());
}

Ids encode(const Codec& codec, std::string_view text) {
  return codec.tokenizer().encode(text, ControlTokens::as_text);
}

} // namespace

TEST_CASE("texts and conversations agree with tokenizers and transformers") {
  const std::string name =
      GENERATE("smollm2", "gpt-2", "qwen2", "llama3.1", "llama3.2", "llama2", "llama2-metaspace");
  INFO(name);
  if (const auto suite = cached_file("text-reference/" + name + "/suite.json"))
    replay_suite(codec_in(suite->parent_path()), read_file(*suite));
}

TEST_CASE("llama.cpp's vectors pass") {
  const auto [name, vectors] = GENERATE(table<std::string, std::string>(
      {{"gpt-2", "gpt-2"}, {"qwen2", "qwen2"}, {"llama3.2", "llama-bpe"}, {"llama2", "llama-spm"}}));
  const auto codec = reference(name);
  const auto inputs = shared_file("data/tokenizers/ggml-vocab-" + vectors + ".gguf.inp");
  const auto outputs = shared_file("data/tokenizers/ggml-vocab-" + vectors + ".gguf.out");
  if (!codec || !inputs || !outputs) return;

  const auto texts = split(read_file(*inputs), "\n__ggml_vocab_test__\n");
  const auto lines = split(read_file(*outputs), "\n");
  REQUIRE(!texts.empty());
  REQUIRE(texts.size() == lines.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    INFO(name << ": " << texts[i]);
    std::istringstream line(lines[i]);
    CHECK(encode(*codec, texts[i]) == Ids(std::istream_iterator<TokenId>(line), {}));
  }
}

TEST_CASE("Qwen2 splits digits and composes accents") {
  const auto codec = reference("qwen2");
  if (!codec) return;
  CHECK(encode(*codec, "3333") == Ids{18, 18, 18, 18});
  CHECK(encode(*codec, "e\u0301") == Ids{963});
}

TEST_CASE("Llama 3 looks up whole words, streams whole characters, and has one BOS and two ends") {
  const auto codec = reference("llama3.1");
  if (!codec) return;
  CHECK(encode(*codec, " Việt") == Ids{101798});

  StreamDecoder decoder(codec->tokenizer(), {});
  CHECK(decoder.push(15722).empty());
  CHECK(decoder.push(103) == "歪");

  const Ids chat = codec->encode_conversation(std::vector<Message>{{"user", "<|begin_of_text|>"}});
  CHECK(std::ranges::count(chat, 128000) == 1);
  CHECK(to_ids(codec->end_tokens()) == Ids{128001, 128009});
}
