// Plans and launches of the warp-specialised GEMM, which serves 16-bit and quantized weights on Hopper. A
// first launch packs the left operand, and a second multiplies it with the weights.
//
// If the second has too few tiles to fill the GPU, it uses split-K: 32 tiles with K = 4096 can become 128
// tasks that each sum 1024 of K. A third launch then adds the partial sums in order, and runs the epilogue.
#include "codegen/cuda/gemm/warp_specialised.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {
namespace {

constexpr std::array<int64_t, 7> row_counts = {256, 192, 128, 96, 64, 32, 16};
/// Up to this many rows, a thread has registers for two sets of sums: the running ones, and those of one
/// step.
constexpr int64_t most_rows_with_two_sums = 128;
/// Multiplying codes also needs registers for each row's scales, and ptxas overlaps two groups of them.
constexpr int64_t most_rows_with_codes = 64;
constexpr int64_t most_k_splits = 8;
constexpr int64_t most_stages = 6;
/// This shared memory holds the barriers and the rows' scales.
constexpr int64_t bytes_beside_pipeline = 2048;
constexpr TileSize merged_tile = {8, 128};

/// Gives nothing unless one packed image of the rows suits all right operands.
std::optional<WarpSpecialisedPlan> methods_for(const Contractions& matmul, int64_t rows) {
  SmallVector<ContractOp> heroes;
  for (const SiblingSet& sibling_set : matmul.sibling_sets) heroes.append(sibling_set.heroes);
  const OperandStorage first = storage_of(heroes[0].getRhs());
  if (!matmul.is_quantized && !first.is_16_bit()) return std::nullopt;
  RowImage image = matmul.is_quantized ? image_for_quantized(heroes, matmul.may_round)
                                       : RowImage{{first.dtype, matmul.may_round}};
  image.rows = rows;
  if (!matmul.may_round && rows > most_rows_with_two_sums) return std::nullopt;
  if (image.keeps_codes() && rows > most_rows_with_codes) return std::nullopt;

  const auto wanted = [](const SiblingSet& sibling_set) {
    return weight_tile_columns * (sibling_set.heroes.size() == 1 ? weight_tiles_in_pass : 1);
  };
  WarpSpecialisedPlan plan{Blocking(matmul, rows, wanted, matmul.is_quantized ? Target::panel_width : 8),
                           image};
  for (ContractOp hero : heroes) {
    if (matmul.is_quantized)
      plan.methods[hero] = quantized_weights(hero, image);
    else if (has_copyable_halves(hero) && storage_of(hero.getRhs()).dtype == first.dtype)
      plan.methods[hero] = half_weights(hero, image, matmul.may_round);
    else
      return std::nullopt;
    plan.weight_tile_bytes = std::max(plan.weight_tile_bytes, plan.methods[hero].stage_bytes);
  }
  return plan;
}

/// Chooses the number of pipeline stages. Returns false if too few fit into shared memory.
bool fit_stages(WarpSpecialisedPlan& plan, const Target& target) {
  const int64_t room = target.max_shared_bytes() - bytes_beside_pipeline;
  plan.stages = most_stages;
  for (const SiblingSet& sibling_set : plan.blocking.sibling_sets) {
    if (plan.sums_bytes(sibling_set) > room) return false;
    plan.stages = std::min(plan.stages, (room - plan.pipeline_at(sibling_set)) / plan.stage_bytes());
  }
  return plan.stages >= (plan.any_method().leaves_wgmma_pending ? 4 : 3);
}

double warp_specialised_seconds(const WarpSpecialisedPlan& plan, SizeOf size_of) {
  const Blocking& blocking = plan.blocking;
  const Contractions& matmul = *blocking.matmul;
  double longest = 0;
  int64_t columns = 0;
  for (const SiblingSet& sibling_set : blocking.sibling_sets) {
    columns += std::ssize(sibling_set.heroes) * size_of(sibling_set.columns);
    for (const ContractOp hero : sibling_set.heroes) {
      const double pass = tile_seconds(plan.methods.at(hero).effort,
                                       {blocking.rows, weight_tiles_in_pass * weight_tile_columns},
                                       plan.steps_in_split() * step_k);
      longest = std::max(longest, pass * static_cast<double>(WarpSpecialisedPlan::passes(sibling_set)));
    }
  }
  const auto element_bytes = [&](ContractOp hero) { return plan.methods.at(hero).effort.right.bytes; };
  const double seconds =
      PackedRows::seconds(blocking, plan.image, size_of) +
      launch_seconds(longest, blocking.tasks(size_of), right_bytes(matmul, size_of, element_bytes));
  if (blocking.k_splits == 1) return seconds;
  const int64_t sums = (blocking.k_splits + 1) * size_of(matmul.batch_count() * matmul.row_count()) * columns;
  return seconds + launch_seconds(0, 0, static_cast<double>(sums * byte_width(DType::f32)));
}

/// The workspace of split-K, which holds each contraction's sums for each split.
class PartialSums {
public:
  PartialSums(Launches& launches, const Blocking& blocking)
      : blocking_(blocking), rows_((blocking.matmul->batch_count() * blocking.matmul->row_count()).max()) {
    for (const SiblingSet& sibling_set : blocking.sibling_sets)
      for (const ContractOp hero : sibling_set.heroes)
        memory_[hero] = launches.workspace(DType::f32, blocking.k_splits * rows_ * stride_of(sibling_set));
  }

  void store(Kernel& kernel, const Task& task, ArrayRef<AccumulatorReader> tiles) const {
    const int64_t vectors = task.sibling_set.block_columns / vector_lanes;
    kernel.for_each_from(kernel.thread, task.rows.count * vectors, kernel.threads, [&](const Index& i) {
      const Index row = i / vectors;
      const Index column = i % vectors * vector_lanes;
      kernel.code.when(kernel.indices.value(column) < kernel.indices.value(task.columns), [&] {
        for (const auto [hero, tile] : llvm::zip(task.sibling_set.heroes, tiles))
          kernel.buffer(memory_.at(hero))
              .store_vector(offset(task, task.k_split, row, column),
                            tile(row, column.along_lanes(vector_lanes), {vector_lanes}));
      });
    });
  }

  /// Gives a reader that adds up the splits. The task may have any size.
  AccumulatorReader tile(Kernel& kernel, const Task& task, ContractOp hero) const {
    return [=, this, &kernel](const Index& row, const Index& column, const Lanes& lanes) {
      const Buffer sums = kernel.buffer(memory_.at(hero));
      Val total = sums.load(offset(task, 0, row, column), lanes);
      for (int64_t k_split = 1; k_split < blocking_.k_splits; ++k_split)
        total = total + sums.load(offset(task, k_split, row, column), lanes);
      return total;
    };
  }

private:
  static int64_t stride_of(const SiblingSet& sibling_set) {
    return round_up(sibling_set.columns.max(), vector_lanes);
  }
  Index offset(const Task& task, const Index& k_split, const Index& row, const Index& column) const {
    return (((k_split * rows_) + task.first_row + row) * stride_of(task.sibling_set)) + task.first_column +
           column;
  }

  const Blocking& blocking_;
  int64_t rows_;
  DenseMap<Operation*, Workspace> memory_;
};

void emit_warp_specialised(const WarpSpecialisedPlan& plan, Launches& launches) {
  const PackedRows rows(launches, plan.blocking, plan.image);
  if (plan.blocking.k_splits == 1)
    return launches.add(plan.threads(), [&](Kernel& kernel) {
      emit_pipelined_tasks(kernel, plan, rows, [&](const Task& task, ArrayRef<AccumulatorReader> tiles) {
        plan.blocking.finish(kernel, task, tiles);
      });
    });

  const PartialSums sums(launches, plan.blocking);
  launches.add(plan.threads(), [&](Kernel& kernel) {
    emit_pipelined_tasks(kernel, plan, rows, [&](const Task& task, ArrayRef<AccumulatorReader> tiles) {
      sums.store(kernel, task, tiles);
    });
  });
  const Blocking merging(
      *plan.blocking.matmul, merged_tile.rows, [](const SiblingSet&) { return merged_tile.columns; },
      vector_lanes);
  launches.add(merged_tile.rows * merged_tile.columns / vector_lanes, [&](Kernel& kernel) {
    merging.for_each_task(kernel, [&](const Task& task) {
      const auto tile_of = [&](ContractOp hero) { return sums.tile(kernel, task, hero); };
      merging.finish(kernel, task, llvm::map_to_vector(task.sibling_set.heroes, tile_of));
    });
  });
}

} // namespace

SmallVector<MatmulPlan> warp_specialised_plans(const Contractions& matmul, const Target& target) {
  if (!target.is_hopper() || matmul.dtype != DType::f32 || !matmul.k_extent().is_static() ||
      matmul.k_extent() == 0 || !PackedRows::fits(matmul, target))
    return {};
  SmallVector<MatmulPlan> plans;
  for (const int64_t rows : row_counts) {
    std::optional<WarpSpecialisedPlan> plan = methods_for(matmul, rows);
    if (!plan || !fit_stages(*plan, target)) continue;
    for (int64_t k_splits = 1; k_splits <= most_k_splits; ++k_splits) {
      plan->blocking.k_splits = k_splits;
      if ((k_splits - 1) * plan->steps_in_split() < steps_of(matmul))
        plans.push_back({std::bind_front(warp_specialised_seconds, *plan),
                         std::bind_front(emit_warp_specialised, *plan)});
    }
  }
  return plans;
}

} // namespace fhc::cuda
