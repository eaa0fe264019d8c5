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

/// Whether the setting `given` is likely a slip for `wanted`: one or two letters are off, or it has lost its
/// table, or stands in a table with a longer name, such as `training` for `train`.
bool is_near_miss(std::string_view given, std::string_view wanted);

} // namespace fh::io
