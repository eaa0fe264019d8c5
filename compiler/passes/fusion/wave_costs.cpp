#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/waves.h"

namespace fhc {
namespace {

/// A fused kernel pays this for its barrier, and for the wait for the first loads after it.
constexpr double phase_cycles = 500;
/// A lone block hides less of its loads' latency than a full multiprocessor.
constexpr double element_cycles_when_fused = 0.35;
constexpr double element_cycles_in_launch = 0.1;
/// Each block fetches all weights from the L2 cache, at this cost for each.
constexpr double weight_cycles = 0.1;
/// A kernel with fewer elements in each block has no use for more blocks.
constexpr double ample_elements = 2048;
constexpr double ruled_out = std::numeric_limits<double>::infinity();

struct Rates {
  double when_fused; ///< Both rates count a multiprocessor's multiply-adds in a cycle.
  double in_launch;
};
constexpr Rates cuda_core_rates{32, 100};
constexpr Rates tensor_core_rates{256, 512};

Rates rates_of(ContractOp op) { return may_round(op) ? tensor_core_rates : cuda_core_rates; }

double count_of(const Shape& shape) { return static_cast<double>(element_count(shape).max()); }

} // namespace

double JobCosts::launched(const Job& job) {
  double cycles = 0;
  for (const LaunchOp launch : launches_in(job)) {
    KernelOp kernel = partitioner_.kernel_of(launch);
    if (only_reserves(kernel)) continue;
    double work = static_cast<double>(Partitioner::visited_elements(kernel)) * element_cycles_in_launch;
    for (ContractOp hero : kernel.getOps<ContractOp>())
      work +=
          count_of(shape_of(hero)) * count_of({shape_of(hero.getLhs()).back()}) / rates_of(hero).in_launch;
    cycles += launch_cycles + (work / typical_multiprocessors);
  }
  return cycles;
}

double JobCosts::fused(const Job& job) {
  const std::optional<Partition> partition = partitioner_.try_partition(job);
  if (!partition) return ruled_out;
  const double tiles = count_of(partition->counts);
  const bool is_narrow_fusion = job.size() > 1 && 2 * tiles <= typical_multiprocessors;
  double cycles = 0;
  for (const LaunchOp launch : launches_in(job)) {
    KernelOp kernel = partitioner_.kernel_of(launch);
    if (only_reserves(kernel)) continue;
    const double elements = static_cast<double>(Partitioner::visited_elements(kernel)) / tiles;
    if (is_narrow_fusion && elements > ample_elements) return ruled_out;
    cycles += phase_cycles + (elements * element_cycles_when_fused);
    for (ContractOp hero : kernel.getOps<ContractOp>()) {
      const Shape tile = partition->tile_for(shape_of(hero), partition->axes_of(launch, hero));
      const Shape& right = shape_of(hero.getRhs());
      const double weights =
          count_of(subshape(tile, 0, std::ssize(right) - 2)) * count_of({tile.back(), right.back()});
      cycles += phase_cycles + (weights * weight_cycles) +
                (count_of(tile) * count_of({right.back()}) / rates_of(hero).when_fused);
    }
  }
  return cycles * std::ceil(tiles / typical_multiprocessors);
}

} // namespace fhc
