// What cuTensorMapEncodeTiled puts into the 128 opaque bytes of a CUtensorMap.
#pragma once

#include <array>
#include <cstdint>

namespace ptxsim {

/// Axes count from the innermost.
struct TensorMap {
  static constexpr unsigned max_rank = 5, alignment = 64;
  static constexpr uint64_t valid = 0x70616d736e6574;

  uint64_t seal = valid;
  uint64_t address = 0;
  /// The strides are in bytes, so the first is the size of an element.
  std::array<uint64_t, max_rank> sizes{}, strides{};
  std::array<uint32_t, max_rank> box{};
  uint32_t rank = 0;
  /// 16 stands for no swizzle.
  uint32_t swizzle_bytes = 16;
};
static_assert(sizeof(TensorMap) == 128);

} // namespace ptxsim
