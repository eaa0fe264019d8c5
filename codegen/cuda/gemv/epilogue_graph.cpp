#include "codegen/cuda/gemv/epilogue_graph.h"

#include "codegen/cuda/kernel.h"
#include "compiler/ir/properties.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <numeric>

namespace fhc::cuda {
namespace {

/// Views `place` as an index into [..., outer, inner, run_length], and swaps `outer` with `inner`.
Index with_runs_transposed(const Index& place, int64_t run_length, int64_t outer, int64_t inner) {
  if (outer == 1 || inner == 1) return place;
  const Index run = place / run_length;
  const Index outer_group = run / (outer * inner);
  return (((((outer_group * inner) + (run % inner)) * outer) + (run / inner) - (outer_group * outer)) *
          run_length) +
         (place % run_length);
}

} // namespace

Index ColumnGrouping::column(const Index& rank) const {
  return with_runs_transposed(rank, run_length, interleaved, runs);
}
Index ColumnGrouping::rank(const Index& column) const {
  return with_runs_transposed(column, run_length, runs, interleaved);
}

SmallVector<EpilogueGraph, 0> EpilogueGraph::all_in(KernelOp kernel) {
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

  SmallVector<EpilogueGraph, 0> epilogues;
  for (const Value value : values) {
    EpilogueGraph* epilogue = llvm::find_if(epilogues, [&](const EpilogueGraph& known) {
      return joined.isEquivalent(known.values.front().getDefiningOp(), value.getDefiningOp());
    });
    if (epilogue == epilogues.end()) epilogue = &epilogues.emplace_back();
    if (auto hero = value.getDefiningOp<ContractOp>()) epilogue->heroes.push_back(hero);
    epilogue->values.push_back(value);
    epilogue->tilings_[value] = tilings.at(value);
    epilogue->group_width = std::lcm(epilogue->group_width, tilings.at(value).group_width());
  }
  return epilogues;
}

void EpilogueGraph::group_columns(int64_t least) {
  for (int64_t interleaved = group_width / least; interleaved > 1; --interleaved)
    for (int64_t run_length = group_width / interleaved / least * least; run_length > 0; run_length -= least)
      if (group_width % (interleaved * run_length) == 0 &&
          try_grouping({run_length, group_width / (interleaved * run_length), interleaved}))
        return;

  const int64_t width = round_up(least, std::lcm(group_width, vector_lanes));
  for (const Value value : values)
    groupings_[value] = {group_width == 1 ? width : width * columns_of(value) / columns().value()};
}

/// This is called only if consumers combine columns, in which case the number of columns is static.
int64_t EpilogueGraph::columns_of(Value value) const {
  return element_count(extents(shape_of(Kernel::computed_part(value)), tiling_of(value).columns)).value();
}

bool EpilogueGraph::try_grouping(const ColumnGrouping& of_heroes) {
  const int64_t groups = columns().value() / of_heroes.width();
  for (const Value value : values) {
    std::optional<int64_t> run_length;
    for (mlir::OpOperand& operand : value.getDefiningOp()->getOpOperands()) {
      if (!contains(operand.get())) continue;
      const std::optional<int64_t> own = run_length_after(operand);
      if (!own || (run_length && run_length != own)) return false;
      run_length = own;
    }
    if (!run_length) run_length = of_heroes.run_length;
    groupings_[value] = {*run_length, columns_of(value) / groups / *run_length, of_heroes.interleaved};
  }
  return true;
}

/// Gives the run length of the result of the operand's op, or nothing if the op moves elements between
/// groups.
std::optional<int64_t> EpilogueGraph::run_length_after(mlir::OpOperand& operand) const {
  Operation* op = operand.getOwner();
  const Value from = operand.get();
  const Value to = op->getResult(0);
  const ColumnGrouping& grouping = grouping_of(from);
  const int64_t scaled = grouping.run_length * columns_of(to) / columns_of(from);
  if (!isa<SliceOp, ConcatOp, ReduceOp>(op)) return scaled;

  auto slice = dyn_cast<SliceOp>(op);
  auto concat = dyn_cast<ConcatOp>(op);
  const Axes& axes = tiling_of(from).columns;
  int64_t axis = axes.back();
  if (slice || concat) axis = slice ? slice.getAxis() : concat.getAxis();
  const int64_t stride =
      element_count(extents(shape_of(from), {llvm::find(axes, axis) + 1, axes.end()})).value();
  // Elements may move in any way within a run,
  if (grouping.run_length % (shape_of(from)[axis].value() * stride) == 0) return scaled;

  // or between runs, if they move by whole periods of the interleaving.
  const auto is_whole = [&](const Dim& distance) {
    return distance.is_static() &&
           distance.value() * stride % (grouping.run_length * grouping.interleaved) == 0;
  };
  const auto has_whole_axis = [&](Value value) { return is_whole(shape_of(value)[axis]); };
  if (!(concat || (slice && slice.getStep() == 1 && is_whole(slice.getStart()))) || !has_whole_axis(to) ||
      !llvm::all_of(op->getOperands(), has_whole_axis))
    return std::nullopt;
  return grouping.run_length;
}

} // namespace fhc::cuda
