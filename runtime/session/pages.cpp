#include "runtime/session/pages.h"

#include "runtime/core/internal.h"

#include <algorithm>
#include <string>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace fh::host {

int64_t usable_memory() {
  static const int64_t bytes = fh_usable_memory("");
  return bytes;
}

void require_memory(int64_t bytes, std::string_view purpose) {
  if (bytes <= usable_memory()) return;
  constexpr int64_t mebibyte = 1 << 20;
  throw std::runtime_error("there is too little memory for " + std::string(purpose) + ": " +
                           std::to_string((bytes + mebibyte - 1) / mebibyte) +
                           " MiB are needed, and this process may have at most " +
                           std::to_string(usable_memory() / mebibyte) + " MiB, swap included");
}

Pages Pages::to_fill(int64_t bytes, std::string_view purpose) {
  require_memory(bytes, purpose);
  return {static_cast<size_t>(bytes), purpose};
}

Pages::Pages(size_t bytes, std::string_view purpose) {
  if (bytes == 0) return;
  void* address =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(),
                            "cannot reserve " + std::to_string(bytes) + " bytes for " + std::string(purpose));
  bytes_ = {static_cast<std::byte*>(address), bytes};
}

Pages::Pages(Pages&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

Pages::~Pages() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void Pages::prefer_huge_pages() { madvise(bytes_.data(), bytes_.size(), MADV_HUGEPAGE); }

void Pages::clear() {
  // Writing zeros is quicker than faulting the pages in again, but makes all of them resident. So large
  // memory is given back to the system instead.
  constexpr size_t small = size_t{1} << 20;
  if (bytes_.size() <= small || madvise(bytes_.data(), bytes_.size(), MADV_DONTNEED) != 0)
    std::ranges::fill(bytes_, std::byte{0});
}

void Pages::discard(std::span<const std::byte> part) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t offset = part.data() - bytes_.data();
  const size_t begin = (offset + page - 1) / page * page;
  const size_t end = (offset + part.size()) / page * page;
  if (begin < end) madvise(bytes_.data() + begin, end - begin, MADV_DONTNEED);
}

} // namespace fh::host
