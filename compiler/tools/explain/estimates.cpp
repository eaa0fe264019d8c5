#include "compiler/tools/explain/estimates.h"

#include "compiler/analysis/work.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/waves.h"

namespace fhc::explanation {
namespace {

using cuda::Program;

/// Flash attention keeps the tensor cores busy for about this share of its time.
constexpr double attention_efficiency = 0.5;

class Estimator {
public:
  Estimator(EntryOp entry, const Program& program, cuda::SizeOf size_of)
      : symbols_(entry->getParentOp()), program_(program), size_of_(size_of),
        job_costs_(entry->getParentOfType<ModuleOp>()) {
    add_block(*entry.getBody(), 1);
  }

  Estimates result;

private:
  void add_block(mlir::Block& block, int64_t iterations) {
    for (const Program::LaunchedWave& wave : program_.waves.at(&block)) {
      for (const Program::Launch& launch : wave.launches)
        if (size_of_(program_.functions[launch.function].is_needed) != 0) add_launch(launch, iterations);
      for (const Job& job : llvm::make_filter_range(wave.jobs, is_loop_of_launches)) {
        auto loop = cast<LoopOp>(job.front());
        add_block(*loop.getBody(), iterations * size_of_(loop.getCount()));
      }
    }
  }

  /// A launch lasts as long as its slowest job, or as all its jobs need the multiprocessors for.
  void add_launch(const Program::Launch& launch, int64_t iterations) {
    SmallVector<double> alone;
    double longest = 0;
    double crowded = 0;
    for (const Program::BlockRange& range : launch.ranges) {
      alone.push_back(seconds_alone(range));
      longest = std::max(longest, alone.back());
      crowded += alone.back() * fraction_of_gpu(range);
    }
    const double busy = std::max(longest, crowded);
    result.seconds += static_cast<double>(iterations) * (cuda::launch_latency_seconds + busy);
    result.launches += iterations;

    const double sum = llvm::sum_of(alone);
    for (const auto [range, seconds] : llvm::zip(launch.ranges, alone)) {
      const double own = (cuda::launch_latency_seconds / static_cast<double>(alone.size())) +
                         (sum > 0 ? busy * seconds / sum : 0);
      const SmallVector<LaunchOp> kernels = launches_in(range.job);
      for (const LaunchOp kernel : kernels)
        result.kernel_seconds[kernel] +=
            own / static_cast<double>(std::ssize(kernels) * std::max<int64_t>(trip_count_of(range.job), 1));
    }
  }

  static double fraction_of_gpu(const Program::BlockRange& range) {
    return std::min(1.0, static_cast<double>(range.blocks) / cuda::multiprocessors);
  }

  int64_t trip_count_of(const Job& job) const {
    auto loop = dyn_cast<LoopOp>(job.front());
    return loop ? size_of_(loop.getCount()) : 1;
  }

  /// Gives a job's time without the fixed cost of its launches. The first of a kernel's launches stands for
  /// all its work.
  double seconds_alone(const Program::BlockRange& range) {
    auto launch = dyn_cast<LaunchOp>(range.job.front());
    if (!launch || range.job.size() > 1)
      return static_cast<double>(trip_count_of(range.job)) * job_costs_.fused(range.job) /
             cuda::cycles_per_second;
    if (range.part > 0) return 0;
    auto kernel = symbols_.lookup<KernelOp>(launch.getKernel());
    if (!kernel.getOps<ContractOp>().empty())
      if (const std::optional<double> tiled = cuda::matmul_seconds(kernel, program_.target, size_of_))
        return std::max(*tiled - (static_cast<double>(launches_of(launch)) * cuda::launch_latency_seconds),
                        0.0);

    const Work work = work_of(kernel);
    const double busy_multiprocessors = std::max(fraction_of_gpu(range) * cuda::multiprocessors, 1.0);
    const double bandwidth =
        std::min(cuda::memory_bytes_per_second, busy_multiprocessors * cuda::loaded_bytes_per_second);
    return std::max(work.bytes.at(size_of_) / bandwidth,
                    work.float_operations.at(size_of_) /
                        (busy_multiprocessors * operations_per_second(kernel)));
  }

  /// Gives the rate of one multiprocessor.
  static double operations_per_second(KernelOp kernel) {
    const bool is_attention = llvm::any_of(*kernel.getBody(), llvm::IsaPred<AttentionOp, AttentionGradOp>);
    if (!is_attention) return (kernel.getOps<ContractOp>().empty() ? 1 : 2) * cuda::instructions_per_second;
    // Without --tf32, each operand has two terms, which take three products.
    return 2 * cuda::mma_products_per_second * attention_efficiency /
           (may_round(cast<Hero>(hero_of(kernel))) ? 1 : 3);
  }

  int64_t launches_of(LaunchOp op) const {
    int64_t count = 0;
    for (const Program::LaunchedWave& wave : program_.waves.at(op->getBlock()))
      for (const Program::Launch& launch : wave.launches)
        count += llvm::count_if(launch.ranges,
                                [&](const Program::BlockRange& range) { return range.job.front() == op; });
    return count;
  }

  mlir::SymbolTable symbols_;
  const Program& program_;
  cuda::SizeOf size_of_;
  JobCosts job_costs_;
};

} // namespace

Estimates estimate(EntryOp entry, const Program& program, cuda::SizeOf size_of) {
  return Estimator(entry, program, size_of).result;
}

} // namespace fhc::explanation
