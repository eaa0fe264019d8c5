// Memory that tells when generated code strays outside it.
#pragma once

#include "runtime/session/pages.h"

#include <cstdint>

namespace fh::test {

/// A page that cannot be touched guards only what lies right against it, so runs take turns.
enum class Placement : uint8_t { at_end, at_start, misaligned };

/// Bytes between two pages that fault, with the slack filled by a pattern. The bytes start as that pattern
/// too, which reads as NaN in every float type.
class Guarded {
public:
  static constexpr std::byte pattern{0xFF};

  Guarded(size_t size, Placement placement, size_t alignment = 1);
  Guarded(std::span<const std::byte> contents, Placement placement, size_t alignment = 1);

  std::byte* data() const { return bytes_.data(); }
  std::span<std::byte> bytes() const { return bytes_; }

  void forbid_writes();
  void poison();
  bool slack_is_intact() const;

private:
  host::Pages pages_;
  std::span<std::byte> usable_;
  std::span<std::byte> bytes_;
};

} // namespace fh::test
