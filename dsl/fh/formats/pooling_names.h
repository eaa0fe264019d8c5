// The ways to pool a text's tokens into one embedding, in the order that models and the runtime agree on.
#pragma once

#include <array>
#include <string_view>

namespace fh {

/// The input `pooling` of an entry `embed` is an index into these names, which are sentence-transformers'.
inline constexpr std::array<std::string_view, 6> pooling_names = {
    "mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"};

} // namespace fh
