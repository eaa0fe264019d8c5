#pragma once

#include "runtime/text/tokenizer_description.h"

#include <span>

namespace fh::host {

/// What an encoder takes for a text, or for a pair of them.
struct FramedText {
  std::vector<language::TokenId> tokens;
  std::vector<int32_t> segments;
  bool is_truncated = false;
};

/// Puts the texts into the frame. If that would make more than `max_tokens`, the longer text loses its end
/// first.
FramedText framed(const language::Frame& frame, std::span<const language::TokenId> first,
                  std::span<const language::TokenId> second, int64_t max_tokens);

} // namespace fh::host
