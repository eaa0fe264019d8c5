// A kernel of contractions that share their left operand, with all that is fused before and after them. With
// many rows it is done in the way that the cost model finds quickest.
#include "codegen/cuda/gemv/epilogue_graph.h"
#include "codegen/cuda/gemm/blocking.h"

namespace fhc::cuda {
namespace {

/// Contractions that no consumer combines get tasks of their own, even if they are equally wide.
Contractions in_separate_strands(KernelOp kernel) {
  Contractions matmul(kernel);
  matmul.strands.clear();
  for (const Bundle& bundle : Bundle::all_in(kernel))
    matmul.strands.push_back({bundle.columns(), bundle.group_width, 0, bundle.heroes});
  return matmul;
}

/// Nothing for few rows, or if even the smallest tile needs too much shared memory.
std::optional<MatmulPlan> quickest_plan(const Contractions& matmul, const Target& target) {
  constexpr int64_t few_rows = 4;
  if (matmul.row_count().max() <= few_rows) return std::nullopt;
  SmallVector<MatmulPlan> plans = tiled_plans(matmul, target);
  // Streamed plans do not sum in blocks.
  if (!has_long_sums(matmul.strands[0].heroes[0])) plans.append(streamed_plans(matmul, target));
  if (plans.empty()) return std::nullopt;
  return *std::ranges::min_element(plans, {}, [](const MatmulPlan& plan) { return plan.seconds(at_bound); });
}

} // namespace

double right_bytes(const Contractions& matmul, SizeOf size_of,
                   function_ref<double(ContractOp)> element_bytes) {
  double bytes = 0;
  for (const Strand& strand : matmul.strands)
    for (ContractOp hero : strand.heroes)
      bytes += element_bytes(hero) * static_cast<double>(size_of(element_count(shape_of(hero.getRhs()))));
  return bytes;
}

Val read_left(Kernel& kernel, const Contractions& matmul, const RowBlock& rows, const Index& row,
              const Index& k, const Lanes& lanes) {
  Coordinates coordinates = rows.batch;
  coordinates.append(kernel.indices.unflatten(rows.first + row, matmul.row_shape));
  coordinates.push_back(k);
  return kernel.elements.at(matmul.left, coordinates, lanes).spread(lanes.count);
}

std::optional<double> matmul_seconds(KernelOp kernel, const Target& target, SizeOf size_of) {
  const Contractions matmul = in_separate_strands(kernel);
  const std::optional<MatmulPlan> plan = quickest_plan(matmul, target);
  return plan ? std::optional(plan->seconds(size_of)) : std::nullopt;
}

void emit_matmul(Launches& launches) {
  const Contractions matmul = in_separate_strands(launches.op);
  if (const std::optional<MatmulPlan> plan = quickest_plan(matmul, launches.target))
    plan->emit(launches);
  else
    emit_row_matmul(launches);
}

} // namespace fhc::cuda
