// GEMV: a matmul of up to four rows, as in decoding, whose time is that of streaming the weights. plan.h
// divides the work. Each block then takes these steps:
//
//   1. It prefetches its first weights, while the launch before it still runs, and waits for that launch.
//   2. It computes the rows of the left operand into shared memory: an RMS norm, say (prologue.h).
//   3. Its warps stream the weights past those rows (warp_loop.h).
//   4. It computes the epilogue from the sums in shared memory: a bias and RoPE, say (block_tile.h).
#include "codegen/cuda/gemv/warp_loop.h"
#include "codegen/cuda/registers.h"
#include "compiler/analysis/operands.h"

#include <llvm/ADT/SetOperations.h>

namespace fhc::cuda {
namespace {

class Gemv {
public:
  Gemv(Kernel& kernel, const Contractions& matmul, const GemvPlan& plan)
      : kernel_(kernel), indices_(kernel.indices), matmul_(matmul), plan_(plan),
        microkernel_(
            (matmul.is_quantized ? quantized_microkernel : float_microkernel)(kernel, matmul, plan)) {}

  void emit() {
    Index sum = 0;
    for (const GemvPlan::Part& part : plan_.parts) sum = sum + tasks_of(part, kernel_.blocks);
    const Index all_tasks = widen(indices_, narrow(indices_, sum));
    const Index rows = indices_.of(matmul_.row_count());
    const Index row_blocks = ceil_div(rows, plan_.rows);
    const Index all_row_blocks = indices_.of(matmul_.batch_count()) * row_blocks;

    kernel_.for_each_task(all_row_blocks * all_tasks, plan_.blocks, [&](const Index& task) {
      const bool is_one_block = matmul_.batch_count().max() == 1 && matmul_.row_count().max() <= plan_.rows;
      const Index number = is_one_block ? indices_.of(Dim(0)) : task / all_tasks;
      const Index first = number % row_blocks * plan_.rows;
      const RowBlock block{indices_.unflatten(number / row_blocks, matmul_.batch_shape), first,
                           rows.is_multiple_of(plan_.rows) ? plan_.rows : min(rows - first, plan_.rows)};
      // The parts' counts of tasks are computed anew for each task, since registers are too few to keep them.
      const Index grid = widen(indices_, held_here({narrow(indices_, kernel_.blocks)})[0]);
      choose_part(plan_.parts, grid, block, narrow(indices_, task - (number * all_tasks)));
      kernel_.barrier();
    });
    kernel_.wait_for_earlier();
  }

private:
  /// A smaller grid gets fewer and larger tiles, so that each block still has only one task.
  Index tasks_of(const GemvPlan::Part& part, const Index& grid) const {
    return part.tasks == part.least_tasks() ? indices_.of(Dim(part.tasks))
                                            : max(grid * part.tasks / plan_.blocks, part.least_tasks());
  }

  /// `number` counts through the tasks of all these parts.
  void choose_part(ArrayRef<GemvPlan::Part> parts, const Index& grid, const RowBlock& rows, Val number) {
    const Val own = narrow(indices_, tasks_of(parts.front(), grid));
    const auto emit_first = [&] {
      with_thread_anew(kernel_, [&] { emit_task(parts.front(), rows, number, own); });
      return Vals();
    };
    kernel_.code.branch(number < own, emit_first, [&] {
      if (parts.size() > 1) choose_part(parts.drop_front(), grid, rows, number - own);
      return Vals();
    });
  }

  void emit_task(const GemvPlan::Part& part, const RowBlock& rows, Val number, Val tasks) {
    BlockTile block_tile(kernel_, matmul_, plan_, part, rows, number, tasks);
    const auto warp_loop = [&](const Stream& stream) {
      return WarpLoop(kernel_, *microkernel_, stream, part.epilogue, block_tile, rows);
    };
    const Stream& first = part.streams.front();
    // An earlier launch chooses the experts, so their addresses are not known before the wait.
    const bool is_frozen = llvm::set_is_subset(first.stored, plan_.frozen) && !experts_of(first.heroes[0]);
    Vals fetched = is_frozen ? warp_loop(first).fetch_first() : Vals();
    block_tile.fetch_side_inputs(/*frozen=*/true);
    if (plan_.rows == 1) read_ahead(kernel_, matmul_, rows, plan_.frozen);

    kernel_.wait_for_earlier();
    if (!is_frozen) fetched = warp_loop(first).fetch_first();
    block_tile.fetch_side_inputs(/*frozen=*/false);
    const auto deposit = std::bind_front(&GemvMicrokernel::deposit, microkernel_.get());
    compute_rows(kernel_, matmul_, plan_.rows, rows, plan_.rows_fit_shared ? StepSink(deposit) : StepSink());
    block_tile.deposit_side_inputs();
    kernel_.barrier();

    for (const Stream& stream : part.streams) {
      with_thread_anew(kernel_, [&] {
        const WarpLoop own = warp_loop(stream);
        own.multiply(&stream == &first ? fetched : own.fetch_first(), plan_.rows);
      });
    }
    kernel_.barrier();
    with_thread_anew(kernel_, [&] { block_tile.finish(); });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  const Contractions& matmul_;
  const GemvPlan& plan_;
  std::unique_ptr<GemvMicrokernel> microkernel_;
};

} // namespace

void emit_gemv(Launches& launches) {
  const Contractions matmul(launches.op);
  const GemvPlan plan(launches.op, matmul, launches.target);
  launches.add(plan.warps * warp_size, [&](Kernel& kernel) {
    kernel.resident_blocks = plan.resident_blocks;
    Gemv(kernel, matmul, plan).emit();
  });
}

} // namespace fhc::cuda
