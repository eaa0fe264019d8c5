#include "runtime/text/gguf_splitting.h"

#include "runtime/text/tokenizer_description.h"

namespace fh::language {

const std::vector<GgufSplitting>& gguf_splittings() {
  constexpr std::string_view gpt2 = pretokenize::gpt2_pattern;
  constexpr std::string_view llama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                      R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  constexpr std::string_view qwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                     R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  constexpr std::string_view qwen35 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                                      R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  // In these two a word also ends where a capital follows a small letter.
  constexpr std::string_view gpt4o =
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
      R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
      R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  constexpr std::string_view tekken =
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
      R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
      R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  static const std::vector<GgufSplitting> known = {
      {{"gpt-2", "phi-2", "granite-docling"}, {gpt2}},
      {.names = {"mpt", "olmo"}, .patterns = {gpt2}, .composes = true},
      {{"smollm", "starcoder", "refact", "command-r", "codeshell"}, {R"(\p{N})", gpt2}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3"},
       .patterns = {llama3},
       .whole_words_first = true,
       .adds_bos = true},
      {{"dbrx", "smaug-bpe"}, {llama3}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {qwen2}, .composes = true},
      {.names = {"qwen35"}, .patterns = {qwen35}, .composes = true},
      {.names = {"gpt-4o", "llama4"}, .patterns = {gpt4o}, .whole_words_first = true},
      {.names = {"tekken", "pixtral"}, .patterns = {tekken}, .whole_words_first = true, .adds_bos = true},
      {{"falcon"}, {R"([\p{P}$+<=>^~|`]+)", gpt2, "[0-9]{3}"}},
      {{"deepseek-coder"},
       {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", "[\u0800-\u9fa5\uac00-\ud7ff]+", R"(\p{N})"}},
      {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2, R"(\p{N}+)", "[0-9]{3}"}}};
  return known;
}

} // namespace fh::language
