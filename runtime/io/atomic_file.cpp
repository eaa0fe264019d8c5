#include "runtime/io/atomic_file.h"

#include <fcntl.h>
#include <random>
#include <sys/stat.h>

namespace fh::io {
namespace fs = std::filesystem;
namespace {

constexpr mode_t default_mode = 0666; // less the umask

fs::path temporary_beside(const fs::path& target) {
  return target.parent_path() / (".fh-" + std::to_string(std::random_device()()) + ".tmp");
}

/// `write_some(bytes, done)` behaves as write(2) does.
void write_all(Bytes bytes, const fs::path& path, auto write_some) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = write_some(bytes.subspan(done), done);
    if (count < 0 && errno != EINTR) throw_file_error("write", path);
    if (count > 0) done += count;
  }
}

} // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  if (path_.empty()) throw std::runtime_error("cannot write a file whose name is empty");
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file_) throw_file_error("write", path_);
    return;
  }

  target_ = exists ? fs::canonical(path_) : fs::absolute(path_);
  // A file with no name leaves nothing behind even when the process is killed; naming it takes /proc.
  if (access("/proc/self/fd", X_OK) == 0)
    file_ = Descriptor(open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, default_mode));
  if (!file_) {
    temporary_ = temporary_beside(target_);
    file_ = Descriptor(open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, default_mode));
  }
  if (!file_) throw_file_error("write", path_);
  if (exists) fchmod(file_.get(), old.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::append(Bytes bytes) {
  write_all(bytes, path_, [&](Bytes rest, size_t) { return write(file_.get(), rest.data(), rest.size()); });
}

void AtomicFile::write_at(uint64_t offset, Bytes bytes) {
  write_all(bytes, path_, [&](Bytes rest, size_t done) {
    return pwrite(file_.get(), rest.data(), rest.size(), static_cast<off_t>(offset + done));
  });
  // Lets the disk work on large pieces meanwhile, so that `commit` waits less.
  if (bytes.size() >= size_t{1} << 20)
    sync_file_range(file_.get(), static_cast<off_t>(offset), std::ssize(bytes), SYNC_FILE_RANGE_WRITE);
}

void AtomicFile::commit() {
  if (target_.empty()) return;
  // Without this a power cut could leave the new name on a file of zeros.
  if (fsync(file_.get()) != 0) throw_file_error("write", path_);
  if (temporary_.empty()) {
    const std::string unnamed = "/proc/self/fd/" + std::to_string(file_.get());
    const fs::path name = temporary_beside(target_);
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
      throw_file_error("write", path_);
    temporary_ = name;
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) throw_file_error("write", path_);
  temporary_.clear();
  file_ = Descriptor();
}

void write_file(const fs::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.append(contents);
  file.commit();
}

} // namespace fh::io
