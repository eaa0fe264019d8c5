#pragma once

#include <cstddef>
#include <cstdint>

namespace fh::language {

using TokenId = std::int32_t;

inline constexpr std::size_t max_vocabulary_size = std::size_t{1} << 22;

/// Whether the spelling of a control token, such as `<|im_end|>`, stands for that token.
enum class ControlTokens : std::uint8_t { as_tokens, as_text };

} // namespace fh::language
