// The roofline model by which GEMM plans are chosen, and `fhc explain` estimates times.
//
// A tile takes the longer of its time to compute and its time to load. A multiprocessor runs one tile at a
// time, so 140 tiles on 132 multiprocessors take as long as 264 do. A launch takes its latency, plus the
// longer of the time for its tiles and the time for its bytes to come from memory.
//
// The latency, the bandwidth, and the rates of tensor cores, of loading and of finishing are fitted to
// standalone kernels that were timed on an H200; see tests/codegen/cost_test.cpp. The others are estimates.
#pragma once

#include "codegen/cuda/target.h"
#include "compiler/analysis/partition.h"

namespace fhc::cuda {

inline constexpr int64_t multiprocessors = typical_multiprocessors;
/// A launch that must wait for the one before it takes this long, however little it does.
inline constexpr double launch_latency_seconds = 3.1e-6;
inline constexpr double memory_bytes_per_second = 4.4e12;

// These rates are those of one multiprocessor.
inline constexpr double cycles_per_second = 1.75e9;
inline constexpr double instructions_per_second = 128 * cycles_per_second;
inline constexpr double wgmma_products_per_second = 3e12;
inline constexpr double mma_products_per_second = 1.5e12;
inline constexpr double loaded_bytes_per_second = 75e9;

/// A value costs this many instructions if it is computed on its way into shared memory, or unpacked in
/// registers.
inline constexpr double computing_instructions = 8;
inline constexpr double unpacking_instructions = 3;

struct TileSize {
  int64_t rows;
  int64_t columns;
};

enum class Cores : uint8_t { cuda, mma, wgmma };

/// What a method of multiplying costs. Instructions are counted for single threads, on CUDA cores.
struct Effort {
  struct Element {
    double bytes;
    double instructions = 0;
  };

  Cores cores;
  /// One multiply-add costs `products` 16-bit multiply-adds on tensor cores, and `instructions` beside them.
  double products = 0;
  double instructions = 0;
  Element left = {};
  Element right = {};
  /// The block waits for a load after this much of K. It is 0 if loads run far enough ahead.
  int64_t waits_after = 0;
};

double tile_seconds(const Effort& effort, TileSize tile, int64_t k_extent);
/// `bytes` have to come from the GPU's memory.
double launch_seconds(double task_seconds, int64_t tasks, double bytes = 0);

/// Gives the value of a run-time extent in the call that is estimated.
using SizeOf = function_ref<int64_t(const Dim&)>;

/// Estimates all launches of a matmul kernel. Gives nothing for a GEMV, which is not tiled.
std::optional<double> matmul_seconds(KernelOp kernel, const Target& target, SizeOf size_of);

} // namespace fhc::cuda
