// Make's rules of dependencies, as compilers write them for Make, Ninja and CMake.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fhc {

/// What the first rule depends on.
std::vector<std::filesystem::path> parse_depfile(std::string_view text);

/// The inputs become absolute, and each is named once. Throws on a name that has a line break.
std::string format_depfile(const std::filesystem::path& target,
                           const std::vector<std::filesystem::path>& inputs);

} // namespace fhc
