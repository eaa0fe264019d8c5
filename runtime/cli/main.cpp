#include "runtime/cli/program.h"
#include "runtime/core/files.h"

#include <csignal>
#include <iostream>
#include <unistd.h>

int main(int argc, char** argv) {
  fh_reserve_standard_streams();
  std::signal(SIGXFSZ, SIG_IGN); // so that a write past the file size limit is an error, with a message
  std::error_code no_proc;
  const std::filesystem::path executable = std::filesystem::read_symlink("/proc/self/exe", no_proc);
  return fh::host::run_program(fh_compiled_model, no_proc ? argv[0] : executable, {argv + 1, argv + argc},
                               {std::cin, std::cout, std::cerr, isatty(STDIN_FILENO) == 1,
                                isatty(STDOUT_FILENO) == 1, isatty(STDERR_FILENO) == 1},
                               &fh_compiled_launches);
}
