#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace fh::host {

/// The result of fh_usable_memory, which is read only once.
int64_t usable_memory();

/// Throws if the process could never keep so many bytes. Linux overcommits: it grants any reservation, and
/// kills the process without a word once too many pages have been written. So this is called for memory that
/// is sure to be written whole, and not for a cache, whose untouched pages cost nothing.
void require_memory(int64_t bytes, std::string_view purpose);

/// Zeroed, page-aligned memory, of which only the pages that have been touched are resident.
class Pages {
public:
  Pages() = default;
  /// `purpose` is for the message if there is no room: "the state".
  Pages(size_t bytes, std::string_view purpose);
  /// Makes pages that the caller will write whole, and so checks them with `require_memory`.
  static Pages to_fill(int64_t bytes, std::string_view purpose);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  std::byte* data() const { return bytes_.data(); }
  std::span<std::byte> bytes() const { return bytes_; }

  /// Use this for memory that will all be touched, since huge pages then cause fewer faults and fewer TLB
  /// misses.
  void prefer_huge_pages();
  /// Zeroes everything.
  void clear();
  /// Gives back the pages that lie wholly within `part`, which then read as zeros.
  void discard(std::span<const std::byte> part);

private:
  std::span<std::byte> bytes_;
};

} // namespace fh::host
