// Options of a command that take a text, a file or a number. A malformed value throws UsageError.
#pragma once

#include "runtime/cli/commands.h"
#include "runtime/support/command_line.h"

#include <charconv>

namespace fh::host {

/// Integers are parsed here, because CLI11 would read "010" as octal, and let a number overflow.
template <class Integer>
Integer parse_integer(const std::string& flag, std::string_view text, Integer min, Integer max) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= min && value <= max) return value;
  const std::string range =
      max == std::numeric_limits<Integer>::max() && error != std::errc::result_out_of_range
          ? "of at least " + std::to_string(min)
          : "from " + std::to_string(min) + " to " + std::to_string(max);
  throw UsageError(flag + " takes a whole number " + range + ", not '" + std::string(text) + "'");
}

/// An option that hands its text to `take`.
inline CLI::Option* add_text(CLI::App* command, const std::string& flag, const char* type,
                             const std::string& help, const std::function<void(const std::string&)>& take) {
  const auto take_each = [take](const CLI::results_t& values) {
    for (const std::string& value : values) take(value);
    return true;
  };
  return command->add_option(flag, take_each, help)->type_name(type);
}

/// `target` is a string or a path, and may be optional.
CLI::Option* add_string(CLI::App* command, const std::string& flag, const char* type, auto& target,
                        const std::string& help) {
  return add_text(command, flag, type, help, [&target](const std::string& text) { target = text; });
}

/// An option that names a file to read, and declares it to `files`.
CLI::Option* add_input(CLI::App* command, const std::string& flag, auto& target, FileGuard& files,
                       const std::string& help) {
  return add_text(command, flag, "FILE", help, [&target, &files](const std::string& text) {
    target = text;
    files.reads(text);
  });
}

/// An option that names a file to write, and declares it to `files`.
CLI::Option* add_output(CLI::App* command, const std::string& flag, auto& target, FileGuard& files,
                        const std::string& help) {
  io::add_overwrite_flag(*command, [&files] { files.allow_overwriting(); });
  return add_text(command, flag, "FILE", help, [&target, &files](const std::string& text) {
    target = text;
    files.writes(text);
  });
}

template <class Integer = int64_t>
void add_integer(CLI::App* command, const std::string& flag, auto& target, std::type_identity_t<Integer> min,
                 std::type_identity_t<Integer> max, const std::string& help) {
  add_text(command, flag, "N", help,
           [=, &target](const std::string& text) { target = parse_integer(flag, text, min, max); });
}

inline CLI::Option* add_list(CLI::App* command, const std::string& flag, const char* type,
                             std::vector<std::string>& target, const std::string& help) {
  const auto take = [&target](const std::string& text) { target.push_back(text); };
  return add_text(command, flag, type, help + "; may be repeated", take)->take_all();
}

inline void add_real(CLI::App* command, const std::string& flag, double& target, const std::string& help) {
  add_text(command, flag, "X", help, [flag, &target](const std::string& text) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), target);
    if (error != std::errc() || end != text.data() + text.size())
      throw UsageError(flag + " takes a number, not '" + text + "'");
  });
}

} // namespace fh::host
