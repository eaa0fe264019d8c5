#include "codegen/common/contractions.h"

#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"

#include <numeric>

namespace fhc {

Contractions::Contractions(KernelOp kernel) : yielded_(kernel.getYielded()), tilings_(tilings_in(kernel)) {
  ContractOp first = *kernel.getOps<ContractOp>().begin();
  left = first.getLhs();
  dtype = type_of(left).dtype;
  is_quantized = fhc::is_quantized(first);
  has_row_scales = fhc::has_row_scales(first);
  may_round = fhc::may_round(first);
  const int64_t batch_rank = type_of(first.getRhs()).rank() - 2;
  batch_shape = subshape(shape_of(left), 0, batch_rank);
  row_shape = subshape(shape_of(left), batch_rank, type_of(left).rank() - 1);
  if (const GatherOp experts = experts_of(first);
      experts && row_count() == 1 && batch_count().max() > expert_count(experts))
    sorted_experts = expert_count(experts);

  for (ContractOp hero : kernel.getOps<ContractOp>())
    sibling_set_of(shape_of(hero).back()).heroes.push_back(hero);
  for (const auto& [value, tiling] : tilings_) {
    SiblingSet& sibling_set = sibling_set_of(tiling.hero_columns);
    sibling_set.group_width = std::lcm(sibling_set.group_width, tiling.group_width());
  }
}

SiblingSet& Contractions::sibling_set_of(const Dim& columns) {
  auto* known = llvm::find_if(sibling_sets,
                              [&](const SiblingSet& sibling_set) { return sibling_set.columns == columns; });
  return known != sibling_sets.end() ? *known : sibling_sets.emplace_back(SiblingSet{columns});
}

SmallVector<Value> Contractions::results_of(const SiblingSet& sibling_set) const {
  return llvm::filter_to_vector(
      yielded_, [&](Value value) { return tilings_.at(value).hero_columns == sibling_set.columns; });
}

Dim Contractions::own_columns(Value yielded) const {
  return element_count(extents(shape_of(Kernel::computed_part(yielded)), tilings_.at(yielded).columns));
}

Index Contractions::own_columns(Value yielded, const SiblingSet& sibling_set,
                                const Index& hero_columns) const {
  const Dim own = own_columns(yielded);
  if (own == sibling_set.columns) return hero_columns;
  return hero_columns / sibling_set.group_width *
         (own.value() / (sibling_set.columns.value() / sibling_set.group_width));
}

Coordinates Contractions::coordinates(IndexBuilder& indices, Value yielded, const Index& row,
                                      const Index& column) const {
  const Shape& shape = shape_of(Kernel::computed_part(yielded));
  Coordinates coordinates(shape.size());
  const auto spell = [&](const Index& flat, const Axes& axes) {
    for (const auto [axis, coordinate] : llvm::zip(axes, indices.unflatten(flat, extents(shape, axes))))
      coordinates[axis] = coordinate;
  };
  spell(row, tilings_.at(yielded).rows);
  spell(column, tilings_.at(yielded).columns);
  return coordinates;
}

Index Contractions::row_of(IndexBuilder& indices, const Coordinates& coordinates) const {
  return indices.flatten(ArrayRef(coordinates).drop_back(), joined(batch_shape, row_shape));
}

Index matrix_number(Kernel& kernel, ContractOp op, const Coordinates& batch) {
  if (GatherOp experts = experts_of(op))
    return kernel.elements.position(experts.getIndices(), batch, {}, expert_count(experts));
  return kernel.indices.flatten(batch, subshape(shape_of(op.getRhs()), 0, std::ssize(batch)));
}

} // namespace fhc
