#include "codegen/cuda/cost.h"

namespace fhc::cuda {
namespace {

/// This is the latency from issuing a load until the block has its values.
constexpr double wait_seconds = 0.35e-6;
/// Finishing one sum costs this many instructions, counting its part in filling and draining the pipeline.
constexpr double finishing_instructions = 25;

} // namespace

double tile_seconds(const Effort& effort, TileSize tile, int64_t k_extent) {
  const auto rows = static_cast<double>(tile.rows);
  const auto columns = static_cast<double>(tile.columns);
  const double rate = effort.cores == Cores::wgmma ? wgmma_products_per_second : mma_products_per_second;
  const double instructions = (rows * columns * effort.instructions) + (rows * effort.left.instructions) +
                              (columns * effort.right.instructions);
  const double bytes = (rows * effort.left.bytes) + (columns * effort.right.bytes);
  // These times are for one k. Tensor cores keep working while the block waits for a load, but CUDA cores
  // need the loaded values.
  const double waiting = effort.waits_after == 0 ? 0 : wait_seconds / static_cast<double>(effort.waits_after);
  const double computing =
      std::max(rows * columns * effort.products / rate, waiting) + (instructions / instructions_per_second);
  return (static_cast<double>(k_extent) * std::max(computing, bytes / loaded_bytes_per_second)) +
         (rows * columns * finishing_instructions / instructions_per_second);
}

double launch_seconds(double task_seconds, int64_t tasks, double bytes) {
  const auto tiles_per_multiprocessor = static_cast<double>(llvm::divideCeilSigned(tasks, multiprocessors));
  return launch_latency_seconds +
         std::max(tiles_per_multiprocessor * task_seconds, bytes / memory_bytes_per_second);
}

} // namespace fhc::cuda
