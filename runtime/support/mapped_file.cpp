#include "runtime/support/mapped_file.h"

#include "runtime/core/files.h"
#include "runtime/support/descriptor.h"

#include <sys/mman.h>

namespace fh::io {

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  fh_bytes contents{};
  const int error = fh_map_file(path_.c_str(), &contents);
  if (std::error_code ignored; error == ENOENT && is_symlink(path_, ignored))
    throw std::runtime_error("cannot read " + path_.string() + ": No such file; it is a link to " +
                             read_symlink(path_).string() + ", which is missing");
  if (error == ESPIPE)
    throw std::runtime_error("cannot map " + path_.string() + ": it is not a regular file");
  if (error != 0) throw_file_error("read", path_, error);
  bytes_ = as_bytes({contents.data, contents.size});
}

MappedFile::MappedFile(MappedFile&& other) noexcept
    : path_(std::move(other.path_)), bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() { fh_unmap_file({reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}); }

void MappedFile::evict(Bytes part) const {
  // The subtraction is unsigned, so a part that begins before the file wraps round and fails the same test.
  const size_t begin = reinterpret_cast<uintptr_t>(part.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  if (begin >= bytes_.size() || part.size() > bytes_.size() - begin) return;

  // A page fault also maps the neighbouring pages, up to 2 MiB of them, so those are evicted too.
  constexpr size_t reach = size_t{2} << 20;
  const size_t first = begin < reach ? 0 : (begin - reach) / reach * reach;
  const size_t end = std::min(begin + part.size() + reach, bytes_.size());
  madvise(const_cast<std::byte*>(bytes_.data()) + first, end - first, MADV_DONTNEED);
}

} // namespace fh::io
