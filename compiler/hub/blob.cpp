#include "compiler/hub/blob.h"

#include <llvm/ADT/StringExtras.h>

#include <array>
#include <fcntl.h>

namespace fhc::hub {
namespace fs = std::filesystem;

PartialBlob::PartialBlob(const fs::path& blob, ListedFile expected)
    : blob_(blob), path_(blob.string() + ".incomplete"), expected_(std::move(expected)),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666)) {
  if (!file_) fh::io::throw_file_error("write", path_);
  start_hash();
  if (fs::file_size(path_) > expected_.size) clear();
  std::string piece(size_t{1} << 20U, '\0');
  while (const ssize_t count = read(file_.get(), piece.data(), piece.size())) {
    if (count < 0) fh::io::throw_file_error("read", path_);
    add_to_hash(std::string_view(piece).substr(0, count));
  }
}

void PartialBlob::start_hash() {
  const bool is_from_git = expected_.hash.size() != sha256_digits;
  if (!hash_ || EVP_DigestInit(hash_.get(), is_from_git ? EVP_sha1() : EVP_sha256()) != 1)
    throw std::runtime_error("OpenSSL cannot hash " + path_.string());
  // Git hashes a header before a file's bytes.
  if (is_from_git) add_to_hash("blob " + std::to_string(expected_.size) + '\0');
  size_ = 0;
}

void PartialBlob::add_to_hash(std::string_view bytes) {
  EVP_DigestUpdate(hash_.get(), bytes.data(), bytes.size());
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
  start_hash();
}

bool PartialBlob::commit() {
  std::array<uint8_t, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal(hash_.get(), digest.data(), &length);
  const std::string hash = llvm::toHex(llvm::ArrayRef(digest.data(), length), true);
  if (size_ != expected_.size || hash != expected_.hash) return false;
  // A blob is never hashed again, so its bytes must reach the disk before its name does.
  if (fsync(file_.get()) != 0) fh::io::throw_file_error("write", path_);
  fs::rename(path_, blob_);
  return true;
}

void PartialBlob::remove() const { fs::remove(path_); }

} // namespace fhc::hub
