#include "tests/support/harness/guarded.h"

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace fh::test {
namespace {

void protect(std::span<std::byte> pages, int allowed) {
  if (mprotect(pages.data(), pages.size(), allowed) != 0)
    throw std::system_error(errno, std::generic_category(), "mprotect");
}

} // namespace

Guarded::Guarded(size_t size, Placement placement, size_t alignment) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t room = (size + alignment + page) / page * page;
  pages_ = host::Pages(room + (2 * page), "a guarded buffer");
  usable_ = pages_.bytes().subspan(page, room);
  protect(pages_.bytes().first(page), PROT_NONE);
  protect(pages_.bytes().last(page), PROT_NONE);
  std::memset(usable_.data(), static_cast<int>(pattern), usable_.size());

  size_t offset = placement == Placement::misaligned ? alignment : 0;
  if (placement == Placement::at_end) offset = (room - size) / alignment * alignment;
  bytes_ = usable_.subspan(offset, size);
}

Guarded::Guarded(std::span<const std::byte> contents, Placement placement, size_t alignment)
    : Guarded(contents.size(), placement, alignment) {
  std::ranges::copy(contents, bytes_.begin());
}

void Guarded::forbid_writes() { protect(usable_, PROT_READ); }

void Guarded::poison() { std::memset(data(), static_cast<int>(pattern), bytes_.size()); }

bool Guarded::slack_is_intact() const {
  const auto intact = [](std::byte byte) { return byte == pattern; };
  return std::all_of(usable_.data(), data(), intact) &&
         std::all_of(data() + bytes_.size(), usable_.data() + usable_.size(), intact);
}

} // namespace fh::test
