// A generated program: its command line and its commands. docs/commands.md describes them.
#pragma once

#include "runtime/core/launches.h"

#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

namespace fh::host {

struct Console {
  std::istream& in;
  std::ostream& out;
  std::ostream& err;
  bool in_is_terminal = false;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
};

/// Returns the exit status: 0, 1 for bad input, 2 for a wrong call, or 130 after Ctrl-C. The packed weights
/// are looked for beside `executable`. `arguments` leaves out the program's name.
int run_program(const fh_model& model, const std::filesystem::path& executable,
                const std::vector<std::string>& arguments, const Console& console,
                const fh_launch_table* launches = nullptr);

} // namespace fh::host
