// What a launch of tiles takes on a large GPU. A multiprocessor runs one tile at a time, so a launch is waves
// of them. The rates of the tensor cores, of loading and of finishing are fitted to matmuls that were timed
// on an H200; the others are estimates.
#pragma once

#include "codegen/cuda/target.h"
#include "compiler/analysis/partition.h"

namespace fhc::cuda {

inline constexpr int64_t multiprocessors = typical_multiprocessors;
/// What a launch takes if it has to wait for the one before it, whatever it does.
inline constexpr double launch_latency_seconds = 3.1e-6;
inline constexpr double memory_bytes_per_second = 4.4e12;

// Of one multiprocessor.
inline constexpr double cycles_per_second = 1.75e9;
inline constexpr double instructions_per_second = 128 * cycles_per_second;
inline constexpr double wgmma_products_per_second = 3e12;
inline constexpr double mma_products_per_second = 1.5e12;
inline constexpr double loaded_bytes_per_second = 75e9;

/// For each value that is computed on its way into shared memory, and each that is unpacked in registers.
inline constexpr double computing_instructions = 8;
inline constexpr double unpacking_instructions = 3;

struct TileSize {
  int64_t rows;
  int64_t columns;
};

enum class Cores : uint8_t { cuda, mma, wgmma };

/// What a way of multiplying spends. Instructions are those of single threads, on the ordinary cores.
struct Effort {
  struct Element {
    double bytes;
    double instructions = 0;
  };

  Cores cores;
  /// For each multiply-add: those of 16 bits that it is worth on tensor cores, and instructions beside them.
  double products = 0;
  double instructions = 0;
  Element left = {};
  Element right = {};
  /// The depth after which the block waits for a load, or 0 if loads run far enough ahead.
  int64_t waits_after = 0;
};

double tile_seconds(const Effort& effort, TileSize tile, int64_t k_extent);
/// `bytes` have to come from the GPU's memory.
double launch_seconds(double task_seconds, int64_t tasks, double bytes = 0);

/// A run-time extent in the call that is estimated.
using SizeOf = function_ref<int64_t(const Dim&)>;

/// All launches of a kernel of contractions; nothing if it has so few rows that it is not cut into tiles.
std::optional<double> matmul_seconds(KernelOp kernel, const Target& target, SizeOf size_of);

} // namespace fhc::cuda
