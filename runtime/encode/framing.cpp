#include "runtime/encode/framing.h"

namespace fh::host {

FramedText framed(const language::Frame& frame, std::span<const language::TokenId> first,
                  std::span<const language::TokenId> second, int64_t max_tokens) {
  using enum language::FramePart::Kind;
  const int64_t room = max_tokens - std::ranges::count(frame, token, &language::FramePart::kind);
  if (room < 1)
    throw language::Error("a length of " + std::to_string(max_tokens) + " tokens leaves no room for a text");

  FramedText result{.is_truncated = std::ssize(first) + std::ssize(second) > room};
  if (result.is_truncated) {
    auto& shorter = first.size() > second.size() ? second : first;
    auto& longer = first.size() > second.size() ? first : second;
    shorter = shorter.first(std::min(std::ssize(shorter), room / 2));
    longer = longer.first(room - shorter.size());
  }
  for (const language::FramePart& part : frame) {
    const auto text = part.kind == first_text ? first : second;
    const auto ids = part.kind == token ? std::span(&part.id, 1) : text;
    result.tokens.insert(result.tokens.end(), ids.begin(), ids.end());
    result.segments.resize(result.tokens.size(), part.segment);
  }
  return result;
}

} // namespace fh::host
