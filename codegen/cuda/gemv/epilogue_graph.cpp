#include "codegen/cuda/gemv/epilogue_graph.h"

#include "codegen/cuda/kernel.h"
#include "compiler/ir/properties.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <numeric>

namespace fhc::cuda {
namespace {

/// Swaps the two innermost axes of a count of runs, which have these extents.
Index with_runs_transposed(const Index& place, int64_t grain, int64_t outer, int64_t inner) {
  if (outer == 1 || inner == 1) return place;
  const Index run = place / grain;
  const Index group = run / (outer * inner);
  return (((((group * inner) + (run % inner)) * outer) + (run / inner) - (group * outer)) * grain) +
         (place % grain);
}

} // namespace

Index Cut::column(const Index& rank) const { return with_runs_transposed(rank, grain, parts, runs); }
Index Cut::rank(const Index& column) const { return with_runs_transposed(column, grain, runs, parts); }

SmallVector<Bundle, 0> Bundle::all_in(KernelOp kernel) {
  const Tilings tilings = tilings_in(kernel);
  SmallVector<Value> values;
  llvm::EquivalenceClasses<Operation*> joined;
  for (Operation& op : kernel.getBody()->without_terminator()) {
    if (!tilings.contains(op.getResult(0))) continue;
    values.push_back(op.getResult(0));
    joined.insert(&op);
    for (const Value operand : op.getOperands())
      if (tilings.contains(operand)) joined.unionSets(operand.getDefiningOp(), &op);
  }

  SmallVector<Bundle, 0> bundles;
  for (const Value value : values) {
    Bundle* bundle = llvm::find_if(bundles, [&](const Bundle& known) {
      return joined.isEquivalent(known.values.front().getDefiningOp(), value.getDefiningOp());
    });
    if (bundle == bundles.end()) bundle = &bundles.emplace_back();
    if (auto hero = value.getDefiningOp<ContractOp>()) bundle->heroes.push_back(hero);
    bundle->values.push_back(value);
    bundle->tilings_[value] = tilings.at(value);
    bundle->group_width = std::lcm(bundle->group_width, tilings.at(value).group_width());
  }
  return bundles;
}

void Bundle::cut(int64_t least) {
  for (int64_t parts = group_width / least; parts > 1; --parts)
    for (int64_t grain = group_width / parts / least * least; grain > 0; grain -= least)
      if (group_width % (parts * grain) == 0 && try_cut({grain, group_width / (parts * grain), parts}))
        return;

  const int64_t width = round_up(least, std::lcm(group_width, vector_lanes));
  for (const Value value : values)
    cuts_[value] = {group_width == 1 ? width : width * columns_of(value) / columns().value()};
}

/// Only where there are groups, whose columns are static.
int64_t Bundle::columns_of(Value value) const {
  return element_count(extents(shape_of(Kernel::computed_part(value)), tiling_of(value).columns)).value();
}

bool Bundle::try_cut(const Cut& of_heroes) {
  const int64_t pieces = columns().value() / of_heroes.width();
  for (const Value value : values) {
    std::optional<int64_t> grain;
    for (mlir::OpOperand& operand : value.getDefiningOp()->getOpOperands()) {
      if (!contains(operand.get())) continue;
      const std::optional<int64_t> own = grain_after(operand);
      if (!own || (grain && grain != own)) return false;
      grain = own;
    }
    if (!grain) grain = of_heroes.grain;
    cuts_[value] = {*grain, columns_of(value) / pieces / *grain, of_heroes.parts};
  }
  return true;
}

/// The grain of the result of the operand's op; nothing if the op moves elements into another piece.
std::optional<int64_t> Bundle::grain_after(mlir::OpOperand& operand) const {
  Operation* op = operand.getOwner();
  const Value from = operand.get();
  const Value to = op->getResult(0);
  const Cut& cut = cut_of(from);
  const int64_t scaled = cut.grain * columns_of(to) / columns_of(from);
  if (!isa<SliceOp, ConcatOp, ReduceOp>(op)) return scaled;

  auto slice = dyn_cast<SliceOp>(op);
  auto concat = dyn_cast<ConcatOp>(op);
  const Axes& axes = tiling_of(from).columns;
  int64_t axis = axes.back();
  if (slice || concat) axis = slice ? slice.getAxis() : concat.getAxis();
  const int64_t stride =
      element_count(extents(shape_of(from), {llvm::find(axes, axis) + 1, axes.end()})).value();
  // Elements may move in any way within a run,
  if (cut.grain % (shape_of(from)[axis].value() * stride) == 0) return scaled;

  // or else by whole turns of the parts.
  const auto is_whole = [&](const Dim& distance) {
    return distance.is_static() && distance.value() * stride % (cut.grain * cut.parts) == 0;
  };
  const auto has_whole_axis = [&](Value value) { return is_whole(shape_of(value)[axis]); };
  if (!(concat || (slice && slice.getStep() == 1 && is_whole(slice.getStart()))) || !has_whole_axis(to) ||
      !llvm::all_of(op->getOperands(), has_whole_axis))
    return std::nullopt;
  return cut.grain;
}

} // namespace fhc::cuda
