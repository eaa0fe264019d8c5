#include "runtime/io/mapped_file.h"

#include "runtime/io/descriptor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace fh::io {

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  // O_NONBLOCK: a pipe with no writer is refused below rather than waited for.
  const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file && errno == ENOENT && lstat(path_.c_str(), &status) == 0)
    throw std::runtime_error("cannot read " + path_.string() + ": No such file; it is a link to " +
                             read_symlink(path_).string() + ", which is missing");
  if (!file || fstat(file.get(), &status) != 0) throw_file_error("read", path_);
  if (S_ISDIR(status.st_mode)) throw_file_error("read", path_, EISDIR);
  if (!S_ISREG(status.st_mode))
    throw std::runtime_error("cannot map " + path_.string() + ": it is not a regular file");

  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  const void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) throw_file_error("map", path_);
  bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::MappedFile(MappedFile&& other) noexcept
    : path_(std::move(other.path_)), bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::evict(Bytes part) const {
  // Unsigned, so a part that begins before the file lands past its end too.
  const size_t begin = reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  if (begin >= bytes_.size() || part.size() > bytes_.size() - begin) return;

  // A fault maps the neighbours of its page too, up to a whole page table's worth.
  constexpr size_t reach = size_t{2} << 20;
  const size_t first = begin < reach ? 0 : (begin - reach) / reach * reach;
  const size_t end = std::min(begin + part.size() + reach, bytes_.size());
  madvise(const_cast<std::byte*>(bytes_.data()) + first, end - first, MADV_DONTNEED);
}

} // namespace fh::io
