// A GGUF file does not describe how its byte-level BPE cuts a text into words: tokenizer.ggml.pre names it.
#pragma once

#include <string_view>
#include <vector>

namespace fh::language {

struct GgufSplitting {
  std::vector<std::string_view> names;
  std::vector<std::string_view> patterns; ///< Each cuts the words that the one before it gives.
  bool composes = false;                  ///< The text is first put into NFC.
  bool whole_words_first = false;
  bool adds_bos = false; ///< Unless the file says otherwise.
};

const std::vector<GgufSplitting>& gguf_splittings();

} // namespace fh::language
