// Memory that knows, with two bits a byte, what may be touched and what has been written.
#pragma once

#include "tests/ptxsim/machine/zeroed.h"

#include <cstddef>
#include <cstdint>

namespace ptxsim {

enum class Use : uint8_t { read, write, atomic };

/// No access is larger than a line, and being aligned, none crosses from one into the next.
inline constexpr unsigned line_bytes = 16;
constexpr uint16_t bytes_in_line(uint64_t offset, unsigned size) {
  return ((1U << size) - 1) << offset % line_bytes;
}

class Region {
public:
  Region() = default;
  /// With `borrowed`, the bytes are the host's and count as written.
  explicit Region(uint64_t size, std::byte* borrowed = nullptr);

  uint64_t size() const { return size_; }
  std::byte* data() const { return data_; }

  /// Whether an access to some bytes from an offset on is allowed. It notes a write.
  bool admit(uint64_t offset, uint16_t used_bytes, Use use) {
    if (offset >= size_) return false;
    Line& line = lines_[offset / line_bytes];
    const uint16_t bytes = used_bytes << offset % line_bytes;
    if (use != Use::write) return (line.written & bytes) == bytes;
    if (line.closed & bytes) return false;
    line.written |= bytes;
    return true;
  }

  enum class State : uint8_t { closed, unwritten, written };
  void set(uint64_t offset, uint64_t bytes, State state);
  /// Gives the lowest state of any byte in a range.
  State least(uint64_t offset, uint64_t bytes) const;

private:
  struct Line {
    uint16_t closed, written;
  };

  uint64_t size_ = 0;
  std::byte* data_ = nullptr;
  Zeroed<std::byte> owned_;
  Zeroed<Line> lines_;
};

} // namespace ptxsim
