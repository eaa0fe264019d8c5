// What the command lines of fhc and of a generated program share. Only they need CLI11, so this is a header.
#pragma once

#include "runtime/support/nearest.h"

#include <CLI/CLI.hpp>

namespace fh::io {

/// Every command that writes a file has this flag, once.
inline CLI::Option* add_overwrite_flag(CLI::App& command, const std::function<void()>& allow) {
  if (CLI::Option* flag = command.get_option_no_throw("--overwrite")) return flag;
  return command.add_flag_callback("--overwrite", allow, "Let an output replace trained weights");
}

/// Says what is wrong with a call that `app` has refused. A misspelt command, option or choice is told with
/// the nearest ones, and before any error that follows from it.
inline std::string describe_wrong_call(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  std::vector<std::string> names;
  for (const std::string& word : command.remaining()) {
    if (word == "--") break;
    if (word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0) {
      for (const CLI::Option* option : command.get_options())
        for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
      const std::string flag = word.substr(0, word.find('='));
      return "'" + command.get_name() + "' has no option '" + flag + "'" + suggest(flag, names);
    }
    if (!chosen.empty()) continue;
    for (const CLI::App* known : app.get_subcommands({})) names.push_back(known->get_name());
    return "there is no command '" + word + "'" + suggest(word, names);
  }
  if (chosen.empty()) return "a command is required";

  // CLI11 tells an option's choices only in its message: "--emit: lvm not in {exe,llvm}".
  std::string message = error.what();
  constexpr std::string_view not_in = " not in {";
  const size_t value = message.find(": ");
  const size_t choices = message.rfind(not_in);
  if (choices == std::string::npos || value + 2 > choices || !message.ends_with('}')) return message;
  std::istringstream list(
      message.substr(choices + not_in.size(), message.size() - choices - not_in.size() - 1));
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  const std::string given = message.substr(value + 2, choices - value - 2);
  return message.substr(0, value) + " does not take '" + given + "'" + suggest(given, names);
}

} // namespace fh::io
