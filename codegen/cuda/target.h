// The GPU that code is generated for.
#pragma once

#include <cstdint>

namespace fhc::cuda {

struct Target {
  int64_t compute_capability = 80;

  /// Code for Hopper uses its own instructions and runs there alone. Other code runs on all GPUs since
  /// Ampere.
  bool is_hopper() const { return compute_capability == 90; }
  /// A block can have at most this much shared memory.
  int64_t max_shared_bytes() const { return is_hopper() ? 227 << 10 : portable_shared_bytes; }
  /// This is the count of an H100 or an A100. Work is planned for that many, and is correct on any number.
  int64_t multiprocessors() const { return is_hopper() ? 132 : 108; }

  static constexpr int64_t portable_shared_bytes = 99 << 10;
  /// A panel of a quantized matrix has this many rows, so that even one byte of each fills a 32-byte sector.
  static constexpr int64_t panel_width = 32;
};

} // namespace fhc::cuda
