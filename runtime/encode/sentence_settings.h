// What the files of sentence-transformers say about how a text becomes a vector.
#pragma once

#include "runtime/text/codec.h"

#include <map>

namespace fh::host {

struct SentenceSettings {
  /// Without those files, a vector is the mean over the tokens, and is not normalised.
  static SentenceSettings read(const language::FileLookup& files, const std::string& origin);

  int32_t pooling = 0; ///< an index into `fh::pooling_names`
  bool normalizes = false;
  bool lowercases = false;
  bool pools_prompt = true;
  int64_t max_tokens = INT64_MAX;
  int64_t max_width = INT64_MAX;
  std::map<std::string, std::string> prompts; ///< By name, these may go before a text.
  std::string default_prompt;
};

} // namespace fh::host
