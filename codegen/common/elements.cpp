#include "codegen/common/elements.h"

#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"
#include "compiler/analysis/memory_order.h"
#include "compiler/ir/properties.h"

namespace fhc {

Val Elements::at(Value tensor, Coordinates coordinates, Lanes lanes) {
  Builder& code = indices_.code;
  const Shape& shape = shape_of(tensor);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) coordinates[axis] = 0;

  const OpBuilder::InsertionGuard guard(code.ops);
  if (llvm::all_of(coordinates, [](const Index& index) { return index.is_uniform(); })) {
    lanes = {};
    SmallVector<Value> needed;
    for (const Index& index : coordinates) needed.append(index.atoms());
    code.hoist(needed);
  }

  for (const Known& known : known_[tensor])
    if (known.mask == lanes.mask.value() && known.coordinates == coordinates &&
        code.is_visible(known.value.value()) &&
        (!known.value.is_vector() || known.value.lanes() == lanes.count))
      return known.value;
  const auto source = sources_.find(tensor);
  Val value = source != sources_.end() ? source->second(coordinates, lanes) : Val();
  if (!value) value = compute(tensor.getDefiningOp(), coordinates, lanes);
  known_[tensor].push_back({coordinates, lanes.mask.value(), value});
  return value;
}

Val Elements::compute(Operation* op, const Coordinates& coordinates, const Lanes& lanes) {
  Builder& code = indices_.code;
  const DType dtype = type_of(op->getResult(0)).dtype;
  if (auto view = dyn_cast<View>(op)) return at(op->getOperand(0), through_view(view, coordinates), lanes);
  if (auto constant = dyn_cast<ConstantOp>(op)) return constant_of(code, constant.getValue(), dtype);
  if (auto size = dyn_cast<SizeOp>(op)) return indices_.value(indices_.of(size.getValue()));
  if (isa<IotaOp>(op)) return convert(indices_.value(coordinates[0]), DType::i64, dtype);
  if (auto cast = dyn_cast<ConvertOp>(op))
    return convert(at(cast.getInput(), coordinates, lanes), type_of(cast.getInput()).dtype, dtype);
  if (auto concat = dyn_cast<ConcatOp>(op))
    return concatenated(concat.getInputs(), concat.getAxis(), coordinates, lanes);
  if (auto gather = dyn_cast<GatherOp>(op)) return gathered(gather, coordinates, lanes);
  if (auto reduce = dyn_cast<ReduceOp>(op)) return reduced(reduce, coordinates, lanes);

  auto map = cast<MapOp>(op);
  Vals operands;
  for (const Value input : map.getInputs()) operands.push_back(at(input, coordinates, lanes));
  return apply(map.getFunction(), operands, dtype);
}

Coordinates Elements::through_view(View view, const Coordinates& coordinates) {
  const Shape& from = shape_of(view->getOperand(0));
  const Shape& to = shape_of(view->getResult(0));
  const auto position_along = [&](const Axes& axes) {
    if (axes.size() == 1) return coordinates[axes[0]];
    const auto within = llvm::map_to_vector(axes, [&](int64_t axis) { return coordinates[axis]; });
    return indices_.flatten(within, extents(to, axes));
  };
  Coordinates source(from.size());
  for (const IndexRule& rule : view.getIndexMap()) {
    Index position = indices_.of(rule.start);
    for (const IndexRule::Term& term : rule.terms)
      position = position + (position_along(term.result_axes) * term.step);
    for (const auto [axis, coordinate] :
         llvm::zip(rule.operand_axes, indices_.unflatten(position, extents(from, rule.operand_axes))))
      source[axis] = coordinate;
  }
  return source;
}

Val Elements::concatenated(mlir::OperandRange parts, int64_t axis, const Coordinates& coordinates,
                           const Lanes& lanes) {
  if (parts.size() == 1) return at(parts[0], coordinates, lanes).spread(lanes.count);
  Builder& code = indices_.code;
  const size_t half = parts.size() / 2;
  Coordinates in_back = coordinates;
  for (const Value part : parts.take_front(half))
    in_back[axis] = in_back[axis] - indices_.of(shape_of(part)[axis]);
  const auto front = [&](const Lanes& active) {
    return Vals{concatenated(parts.take_front(half), axis, coordinates, active)};
  };
  const auto back = [&](const Lanes& active) {
    return Vals{concatenated(parts.drop_front(half), axis, in_back, active)};
  };

  if (in_back[axis].has_one_sign()) {
    const Index first = in_back[axis].first_lane();
    if (const std::optional<int64_t> known = first.as_constant())
      return *known < 0 ? front(lanes)[0] : back(lanes)[0];
    return code.branch(
        indices_.value(first) < 0, [&] { return front(lanes); }, [&] { return back(lanes); })[0];
  }

  const Val is_front = indices_.value(in_back[axis]) < 0;
  const Val unused = code.constant(is_front.with_element(register_type(code, type_of(parts[0]).dtype)), 0);
  const auto where = [&](Val mask, const auto& side) {
    if (lanes.mask) mask = mask & lanes.mask;
    return code.branch(
        any_lane(mask), [&] { return side({lanes.count, mask}); }, [&] { return Vals{unused}; })[0];
  };
  const Val from_front = where(is_front, front);
  return select(is_front, from_front, where(~is_front, back));
}

Index Elements::position(Value indices, const Coordinates& coordinates, const Lanes& lanes,
                         const Dim& extent) {
  const Val index = at(indices, coordinates, lanes);
  const Index last = indices_.of(extent - 1);
  SmallVector<Value> needed = last.atoms();
  needed.push_back(index.value());
  const OpBuilder::InsertionGuard guard(indices_.code.ops);
  indices_.code.hoist(needed);
  return indices_.of(min(max(convert(index, type_of(indices).dtype, DType::i64), 0), indices_.value(last)));
}

Val Elements::gathered(GatherOp op, const Coordinates& coordinates, const Lanes& lanes) {
  const ArrayRef<Index> all = coordinates;
  const int64_t axis = op.getAxis();
  const int64_t added = type_of(op.getIndices()).rank() - op.getBatchRank();
  Coordinates of_index(all.take_front(op.getBatchRank()));
  llvm::append_range(of_index, all.slice(axis, added));
  Coordinates source(all.take_front(axis));
  source.push_back(position(op.getIndices(), of_index, lanes, shape_of(op.getInput())[axis]));
  llvm::append_range(source, all.drop_front(axis + added));
  return at(op.getInput(), source, lanes);
}

Val Elements::reduced(ReduceOp op, const Coordinates& coordinates, const Lanes& lanes) {
  const fh::Type& input = type_of(op.getInput());
  const Val identity = identity_of(indices_.code, op.getFunction(), input.dtype);
  const auto combine = [&](Val a, Val b) { return apply(op.getFunction(), {a, b}, input.dtype); };

  // Lanes that the caller does not use run along the innermost axis, if that is reduced.
  Axes outer = to_axes(op.getAxes());
  const int64_t last = last_long_axis(input.shape).value_or(-1);
  const bool across_lanes = lanes.count == 1 && llvm::is_contained(outer, last);
  if (across_lanes) outer.erase(llvm::find(outer, last));
  const bool is_shared = across_lanes && team_ != nullptr && team_->is_together(coordinates);

  Coordinates source = coordinates;
  const auto along_last = [&](const Index& i, const Lanes& active) {
    source[last] = i;
    const Val element = at(op.getInput(), source, active);
    return active.mask ? select(active.mask, element, identity) : element;
  };
  const int64_t most_vectors =
      across_lanes && !is_shared ? llvm::divideCeilSigned(input.shape[last].max(), reduction_lanes_) : 1;
  const auto take_in = [&](const Vals& total) -> Vals {
    if (!across_lanes) return {combine(total[0], at(op.getInput(), source, lanes))};
    if (is_shared)
      return {combine(total[0], team_->fold(op, input.shape[last], identity, along_last, combine))};
    const auto add_vector = [&](const Index& i, const Lanes& active, const Vals& partial) {
      return Vals{combine(partial[0], along_last(i, active))};
    };
    return indices_.fold_vectors(indices_.of(input.shape[last]), reduction_lanes_, total, add_vector,
                                 iterations_in_block(op, most_vectors));
  };
  const std::function<Vals(size_t, const Vals&)> nest = [&](size_t depth, const Vals& total) {
    if (depth == outer.size()) return take_in(total);
    const Dim& extent = input.shape[outer[depth]];
    const Axes inner(outer.begin() + depth + 1, outer.end());
    const int64_t terms = element_count(extents(input.shape, inner)).max() * most_vectors;
    const auto add_position = [&](const Index& i, const Vals& partial) {
      source[outer[depth]] = i;
      return nest(depth + 1, partial);
    };
    return indices_.fold(indices_.of(extent), 1, total, add_position,
                         iterations_in_block(op, extent.max(), terms));
  };
  const Val total = nest(0, {identity.spread(across_lanes ? reduction_lanes_ : lanes.count)})[0];
  return across_lanes ? fold_lanes(total, combine) : total;
}

} // namespace fhc
