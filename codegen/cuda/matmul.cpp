// Chooses how to compute a kernel of contractions that share their left operand, with its fused prologue and
// epilogue. Up to four rows go to the GEMV in gemv/. More rows go to whichever GEMM plan in gemm/ the cost
// model finds quickest.
#include "codegen/cuda/gemm/blocking.h"
#include "codegen/cuda/gemm/row_reductions.h"
#include "codegen/cuda/gemv/epilogue_graph.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {
namespace {

/// Contractions that no consumer combines get tasks of their own, even if they are equally wide.
Contractions in_separate_sibling_sets(KernelOp kernel) {
  Contractions matmul(kernel);
  matmul.sibling_sets.clear();
  for (const EpilogueGraph& epilogue : EpilogueGraph::all_in(kernel))
    matmul.sibling_sets.push_back({epilogue.columns(), epilogue.group_width, 0, epilogue.heroes});
  return matmul;
}

/// Gives nothing if the GEMV should be used: for few rows, or if even the smallest tile needs too much shared
/// memory.
std::optional<MatmulPlan> quickest_plan(const Contractions& matmul, const Target& target) {
  constexpr int64_t most_gemv_rows = 4;
  // The GEMM shares a row's reductions among threads only where the rows follow one another.
  const bool is_grouped = matmul.sorted_experts > 0 && RowReductions::shared_bytes(matmul, 1) == 0;
  if (matmul.row_count().max() <= most_gemv_rows && !is_grouped) return std::nullopt;
  SmallVector<MatmulPlan> plans = tiled_plans(matmul, target);
  // Warp-specialised plans cannot sum in blocks, pick experts or look codes up in a grid.
  const ContractOp first = matmul.sibling_sets[0].heroes[0];
  const auto has_grid = [](DequantizeOp matrix) { return format_of(matrix.getFormat()).grid.exists(); };
  if (!has_long_sums(first) && !experts_of(first) &&
      llvm::none_of(first->getBlock()->getOps<DequantizeOp>(), has_grid))
    plans.append(warp_specialised_plans(matmul, target));
  if (plans.empty()) return std::nullopt;
  return *std::ranges::min_element(plans, {}, [](const MatmulPlan& plan) { return plan.seconds(at_bound); });
}

} // namespace

double right_bytes(const Contractions& matmul, SizeOf size_of,
                   function_ref<double(ContractOp)> element_bytes) {
  double bytes = 0;
  for (const SiblingSet& sibling_set : matmul.sibling_sets)
    for (ContractOp hero : sibling_set.heroes) {
      int64_t elements = size_of(element_count(shape_of(hero.getRhs())));
      if (GatherOp experts = experts_of(hero))
        elements = std::min(elements, element_count(shape_of(experts.getInput())).value());
      bytes += element_bytes(hero) * static_cast<double>(elements);
    }
  return bytes;
}

Val read_left(Kernel& kernel, const Contractions& matmul, const RowBlock& rows, const Index& row,
              const Index& k, const Lanes& lanes) {
  Coordinates coordinates = rows.batch;
  if (rows.sorted != nullptr)
    coordinates = kernel.indices.unflatten(rows.sorted->row_at(kernel, rows.first + row),
                                           joined(matmul.batch_shape, matmul.row_shape));
  else
    coordinates.append(kernel.indices.unflatten(rows.first + row, matmul.row_shape));
  coordinates.push_back(k);
  return kernel.elements.at(matmul.left, coordinates, lanes).spread(lanes.count);
}

std::optional<double> matmul_seconds(KernelOp kernel, const Target& target, SizeOf size_of) {
  const Contractions matmul = in_separate_sibling_sets(kernel);
  const std::optional<MatmulPlan> plan = quickest_plan(matmul, target);
  return plan ? std::optional(plan->seconds(size_of)) : std::nullopt;
}

void emit_matmul(Launches& launches) {
  const Contractions matmul = in_separate_sibling_sets(launches.op);
  if (const std::optional<MatmulPlan> plan = quickest_plan(matmul, launches.target))
    plan->emit(launches);
  else
    emit_gemv(launches);
}

} // namespace fhc::cuda
