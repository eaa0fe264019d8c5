// The GPU that code is generated for.
#pragma once

#include <cstdint>

namespace fhc::cuda {

struct Target {
  int64_t compute_capability = 80;
  /// Whether matmuls and attention may round their operands to tf32, or to the 16-bit type of their weights.
  bool allows_tf32 = false;

  /// Code for Hopper uses its own instructions and runs there alone. Other code runs on all GPUs since
  /// Ampere.
  bool is_hopper() const { return compute_capability == 90; }
  /// What a block can have.
  int64_t max_shared_bytes() const { return is_hopper() ? 227 << 10 : portable_shared_bytes; }
  /// Of an H100 or an A100. Work is cut for so many, and is right on any number.
  int64_t multiprocessors() const { return is_hopper() ? 132 : 108; }

  static constexpr int64_t portable_shared_bytes = 99 << 10;
  /// The rows in a panel of a quantized matrix: so many that even a byte of each fills a sector.
  static constexpr int64_t panel_width = 32;
};

} // namespace fhc::cuda
