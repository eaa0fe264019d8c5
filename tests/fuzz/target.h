// What a fuzz target defines, and what it may use.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace fh::fuzz {

/// Each target defines this. It may refuse the input with a std::runtime_error, as the commands do; any other
/// exception is a finding.
void exercise(std::string_view input);

/// An input that stands for several files has this between them.
inline constexpr std::string_view separator = "\n~~~\n";
/// The last part has all the rest, and those that the input lacks are empty.
std::vector<std::string_view> parts_of(std::string_view input, size_t count);

/// Writes the file in a folder that lasts as long as the process.
std::filesystem::path scratch_file(std::string_view name, std::string_view contents);

/// Reports a finding unless the promise holds.
void check(bool holds, const char* promise);

} // namespace fh::fuzz
