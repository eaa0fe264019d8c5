#pragma once

#include <string_view>

namespace fh::language {

/// Whether a split pattern is one of those that fhc itself supplies, or one of a few others from published
/// tokenizers. Such a pattern runs without counting its steps, which is faster, and needs no budget.
bool is_trusted_pattern(std::string_view pattern);

} // namespace fh::language
