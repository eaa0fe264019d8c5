#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/waves.h"

namespace fhc {
namespace {

/// A barrier, and the wait for the first loads after it.
constexpr double phase_cycles = 500;
/// A lone block hides less of its loads' latency than a full multiprocessor.
constexpr double element_cycles_in_piece = 0.35;
constexpr double element_cycles_in_launch = 0.1;
/// Each block fetches all weights from the second-level cache.
constexpr double weight_cycles = 0.1;
/// A kernel with fewer elements in each block has no use for more blocks.
constexpr double ample_elements = 2048;
constexpr double ruled_out = std::numeric_limits<double>::infinity();

struct Rates {
  double in_piece; ///< multiply-adds of a multiprocessor in a cycle
  double in_launch;
};
constexpr Rates ordinary_rates{32, 100};
constexpr Rates tensor_rates{256, 512};

double count_of(const Shape& shape) { return static_cast<double>(element_count(shape).max()); }

} // namespace

double JobCosts::launched(const Job& job) {
  const Rates rates = allows_tf32_ ? tensor_rates : ordinary_rates;
  double cycles = 0;
  for (const LaunchOp launch : launches_in(job)) {
    KernelOp kernel = divider_.kernel_of(launch);
    if (only_reserves(kernel)) continue;
    double work = static_cast<double>(Divider::visited_elements(kernel)) * element_cycles_in_launch;
    for (ContractOp hero : kernel.getOps<ContractOp>())
      work += count_of(shape_of(hero)) * count_of({shape_of(hero.getLhs()).back()}) / rates.in_launch;
    cycles += launch_cycles + (work / typical_multiprocessors);
  }
  return cycles;
}

double JobCosts::in_pieces(const Job& job) {
  const std::optional<Division> division = divider_.divide(job);
  if (!division) return ruled_out;
  const double pieces = count_of(division->counts);
  const bool is_narrow_chain = job.size() > 1 && 2 * pieces <= typical_multiprocessors;
  double cycles = 0;
  for (const LaunchOp launch : launches_in(job)) {
    KernelOp kernel = divider_.kernel_of(launch);
    if (only_reserves(kernel)) continue;
    const double elements = static_cast<double>(Divider::visited_elements(kernel)) / pieces;
    if (is_narrow_chain && elements > ample_elements) return ruled_out;
    cycles += phase_cycles + (elements * element_cycles_in_piece);
    for (ContractOp hero : kernel.getOps<ContractOp>()) {
      const Shape piece = division->piece_of(shape_of(hero), division->axes_of(launch, hero));
      const Shape& right = shape_of(hero.getRhs());
      const double weights =
          count_of(subshape(piece, 0, std::ssize(right) - 2)) * count_of({piece.back(), right.back()});
      const Rates rates = allows_tf32_ && type_of(hero).dtype == DType::f32 ? tensor_rates : ordinary_rates;
      cycles += phase_cycles + (weights * weight_cycles) +
                (count_of(piece) * count_of({right.back()}) / rates.in_piece);
    }
  }
  return cycles * std::ceil(pieces / typical_multiprocessors);
}

} // namespace fhc
