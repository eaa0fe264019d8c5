#include "runtime/train/run_files.h"

#include "runtime/support/atomic_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace fh::training {
namespace fs = std::filesystem;

RunFiles::RunFiles(const fs::path& out)
    : checkpoint_(fs::is_directory(out) || (!out.empty() && !out.has_filename()) ? out / "model.safetensors"
                                                                                 : out) {}

RunFiles::~RunFiles() {
  if (lock_) unlink(lock_path_.c_str());
}

fs::path RunFiles::beside(const char* suffix) const {
  fs::path path = checkpoint_;
  if (path.extension() == ".safetensors") path.replace_extension();
  return path += suffix;
}

void RunFiles::declare(host::FileGuard& guard, bool resumes) const {
  if (resumes)
    guard.updates(checkpoint_, FH_HOLDS_ANYTHING);
  else
    guard.writes(checkpoint_, FH_HOLDS_ANYTHING); // the command itself asks for --resume or --overwrite
  for (const fs::path& report : {metrics(), loss_plot(), forecast_plot(), scores()}) guard.writes(report);
}

// The lock is on a file of its own, since each save gives the checkpoint's name to a new file.
void RunFiles::lock() {
  if (checkpoint_.empty() || (fs::exists(checkpoint_) && !fs::is_regular_file(checkpoint_))) return;
  const fs::path target = fs::weakly_canonical(fs::absolute(checkpoint_));
  if (!fs::is_directory(target.parent_path())) return;
  lock_path_ = target.parent_path() / ("." + target.filename().string() + ".lock");
  while (!lock_) {
    io::Descriptor file(open(lock_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!file) io::throw_file_error("write", checkpoint_);
    // Some clusters' file systems have no locks, and training there goes on without one.
    if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
      throw std::runtime_error("another `train` is writing " + checkpoint_.string() +
                               "; wait for it, or choose another --out");
    // The previous run may have removed this file between the open and the lock. A lock on a removed file
    // excludes nobody, so the loop then tries again.
    if (struct stat status{}; fstat(file.get(), &status) != 0 || status.st_nlink > 0) lock_ = std::move(file);
  }
}

void RunFiles::create_folder() {
  if (lock_) return;
  io::create_folders(checkpoint_.parent_path());
  lock();
  if (lock_ && fs::exists(checkpoint_))
    throw std::runtime_error("another `train` has written " + checkpoint_.string() + " meanwhile");
}

} // namespace fh::training
