#include "compiler/toolchain/work_directory.h"

#include <llvm/Support/Errno.h>
#include <llvm/Support/FileSystem.h>

#include <array>
#include <csignal>
#include <fstream>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fhc {
namespace fs = std::filesystem;

WorkDirectory::WorkDirectory() {
  llvm::SmallString<128> path;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("fhc", path))
    throw std::system_error(error, "cannot create a temporary folder");
  path_ = path.str().str();
  start_sweeper();
}

// No handler may walk a folder, and none runs for SIGKILL. So a shell waits for the end of a pipe that only
// this process holds, and then removes the folder. It has a session of its own, which Ctrl-C does not reach.
void WorkDirectory::start_sweeper() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const fh::io::Descriptor awaited(ends[0]);
  lifeline_ = fh::io::Descriptor(ends[1]);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, awaited.get(), STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const std::array<const char*, 5> words = {"sh", "-c", R"(read -r line; command -p rm -rf -- "$0")",
                                            path_.c_str(), nullptr};
  if (posix_spawn(&sweeper_, "/bin/sh", &files, &attributes, const_cast<char* const*>(words.data()),
                  environ) != 0)
    sweeper_ = 0;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
}

WorkDirectory::~WorkDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  if (sweeper_ != 0) {
    kill(sweeper_, SIGKILL);
    llvm::sys::RetryAfterSignal(-1, waitpid, sweeper_, nullptr, 0);
  }
}

fs::path WorkDirectory::write(std::string_view name, std::string_view contents) const {
  const fs::path path = path_ / name;
  if (!(std::ofstream(path, std::ios::binary) << contents << std::flush))
    fh::io::throw_file_error("write", path);
  return path;
}

} // namespace fhc
