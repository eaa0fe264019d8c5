#include "runtime/text/gguf_splitting.h"

#include "runtime/text/tokenizer_description.h"

namespace fh::language {

const std::vector<GgufSplitting>& gguf_splittings() {
  constexpr std::string_view gpt2 = pretokenize::gpt2_pattern;
  constexpr std::string_view llama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                      R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  constexpr std::string_view qwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                     R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  static const std::vector<GgufSplitting> known = {
      {{"gpt-2", "phi-2"}, {gpt2}},
      {.names = {"mpt", "olmo"}, .patterns = {gpt2}, .composes = true},
      {{"smollm", "starcoder", "refact", "command-r", "codeshell"}, {R"(\p{N})", gpt2}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3"},
       .patterns = {llama3},
       .whole_words_first = true,
       .adds_bos = true},
      {{"dbrx", "smaug-bpe"}, {llama3}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {qwen2}, .composes = true},
      {{"falcon"}, {R"([\p{P}$+<=>^~|`]+)", gpt2, "[0-9]{3}"}},
      {{"deepseek-coder"},
       {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", "[\u0800-\u9fa5\uac00-\ud7ff]+", R"(\p{N})"}},
      {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2, R"(\p{N}+)", "[0-9]{3}"}}};
  return known;
}

} // namespace fh::language
