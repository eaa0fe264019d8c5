// Suggestions for a name that was not found.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fh::io {

/// The candidates closest to `name` by edit distance, closest first.
std::vector<std::string> nearest_names(std::string_view name, std::span<const std::string> candidates,
                                       size_t count = 3);

/// The end of a message: "; the nearest names are 'a', 'b' and 'c'", or nothing without candidates.
std::string suggest(std::string_view name, std::span<const std::string> candidates);

} // namespace fh::io
