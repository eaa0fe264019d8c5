#include "compiler/hub/blob.h"

#include <llvm/ADT/StringExtras.h>

#include <fcntl.h>

namespace fhc::hub {
namespace fs = std::filesystem;
namespace {

/// Git hashes this before a file's bytes.
llvm::SHA1 start_git_hash(uint64_t size) {
  llvm::SHA1 hash;
  hash.update("blob " + std::to_string(size) + '\0');
  return hash;
}

} // namespace

PartialBlob::PartialBlob(const fs::path& blob, ListedFile expected)
    : blob_(blob), path_(blob.string() + ".incomplete"), expected_(std::move(expected)),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666)),
      sha1_(start_git_hash(expected_.size)) {
  if (!file_) fh::io::throw_file_error("write", path_);
  if (fs::file_size(path_) > expected_.size) clear();
  std::string piece(size_t{1} << 20U, '\0');
  while (const ssize_t count = read(file_.get(), piece.data(), piece.size())) {
    if (count < 0) fh::io::throw_file_error("read", path_);
    add_to_hash(std::string_view(piece).substr(0, count));
  }
}

void PartialBlob::add_to_hash(std::string_view bytes) {
  if (expected_.hash.size() == sha256_digits)
    sha256_.update(bytes);
  else
    sha1_.update(bytes);
  size_ += bytes.size();
}

void PartialBlob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file_.get(), bytes.data(), bytes.size());
    if (count < 0) fh::io::throw_file_error("write", path_);
    add_to_hash(bytes.substr(0, count));
    bytes.remove_prefix(count);
  }
}

void PartialBlob::clear() {
  if (ftruncate(file_.get(), 0) != 0) fh::io::throw_file_error("write", path_);
  size_ = 0;
  sha1_ = start_git_hash(expected_.size);
  sha256_.init();
}

bool PartialBlob::commit() {
  const std::string hash = expected_.hash.size() == sha256_digits ? llvm::toHex(sha256_.result(), true)
                                                                  : llvm::toHex(sha1_.result(), true);
  if (size_ != expected_.size || hash != expected_.hash) return false;
  // A blob is never hashed again, so its bytes must reach the disk before its name does.
  if (fsync(file_.get()) != 0) fh::io::throw_file_error("write", path_);
  fs::rename(path_, blob_);
  return true;
}

void PartialBlob::remove() const { fs::remove(path_); }

} // namespace fhc::hub
