#include "codegen/common/attention.h"

#include "codegen/common/maths.h"
#include "codegen/common/numerics.h"
#include "compiler/ir/properties.h"

namespace fhc {
namespace {

/// Emits the ops of a modifier, and gives what it yields. The element emitter cannot serve here, since it
/// would move what all lanes agree on out of the loop that computes the score.
Vals emit_modifier(Builder& code, mlir::Block& modifier, ArrayRef<Val> arguments) {
  DenseMap<Value, Val> known;
  for (const auto [argument, given] : llvm::zip_equal(modifier.getArguments(), arguments))
    known[argument] = given;
  const auto operands_of = [&](Operation& op) {
    return Vals(llvm::map_range(op.getOperands(), [&](Value x) { return known.at(x); }));
  };
  for (Operation& op : modifier.without_terminator()) {
    const Vals in = operands_of(op);
    const DType dtype = type_of(op.getResult(0)).dtype;
    Val& result = known[op.getResult(0)];
    if (auto constant = dyn_cast<ConstantOp>(op))
      result = constant_of(code, constant.getValue(), dtype);
    else if (auto map = dyn_cast<MapOp>(op))
      result = apply(map.getFunction(), in, dtype);
    else
      result = convert(in[0], type_of(op.getOperand(0)).dtype, dtype);
  }
  return operands_of(*modifier.getTerminator());
}

} // namespace

AttentionGeometry::AttentionGeometry(std::array<Value, 5> operands, Modifier modifier, bool causal,
                                     int64_t window, mlir::FloatAttr given_scale, bool may_round)
    : queries(operands[0]), keys(operands[1]), values(operands[2]), mask(operands[3]), sinks(operands[4]),
      modifier(std::move(modifier)), causal(causal), window(std::min(window, fh::rules::max_extent)),
      dtype(type_of(queries).dtype), batch_shape(subshape(shape_of(queries), 0, type_of(queries).rank() - 3)),
      tokens(type_of(queries).extent(-3)), key_count(type_of(keys).extent(-3)),
      groups(type_of(keys).extent(-2).value()), heads(type_of(queries).extent(-2).value() / groups),
      key_width(shape_of(keys).back().value()), value_width(shape_of(values).back().value()),
      scale(given_scale ? given_scale.getValueAsDouble() : 1 / std::sqrt(static_cast<double>(key_width))),
      may_round(may_round) {}

Val Attention::number(double value) const {
  return kernel_.code.constant(register_type(kernel_.code, dtype), value);
}

Attention::Group Attention::group(const Index& flat) const {
  return {kernel_.indices.unflatten(flat / groups, batch_shape), flat % groups};
}

Coordinates Attention::of_head(const Group& group, const Index& token, const Index& head,
                               const Index& last) const {
  Coordinates coordinates = group.batch;
  coordinates.append({token, (group.number * heads) + head, last});
  return coordinates;
}

Coordinates Attention::of_key(const Group& group, const Index& key, const Index& last) {
  Coordinates coordinates = group.batch;
  coordinates.append({key, group.number, last});
  return coordinates;
}

Coordinates Attention::of_score(const Group& group, const Index& token, const Index& head,
                                const Index& key) const {
  Coordinates coordinates = group.batch;
  coordinates.append({(group.number * heads) + head, token, key});
  return coordinates;
}

Attention::Score Attention::score_of(Val product, const Group& group, const Index& token, const Index& head,
                                     const Index& key, const Lanes& lanes) const {
  const Coordinates coordinates = of_score(group, token, head, key);
  Score score{product, {}};
  if (modifier.block != nullptr) {
    Vals arguments = {product};
    for (const Value term : modifier.terms)
      arguments.push_back(kernel_.elements.at(term, coordinates, lanes));
    const Vals yielded = emit_modifier(kernel_.code, *modifier.block, arguments);
    score = {yielded[0].spread(lanes.count), yielded.size() > 1 ? yielded[1] : Val()};
  }
  if (!mask) return score;
  const Val element = mask_at(group, token, head, key, lanes);
  score.value = element.is_float()
                    ? select(eq(element, minus_infinity), minus_infinity, score.value + element)
                    : select(element, score.value, minus_infinity);
  return score;
}

Val Attention::mask_at(const Group& group, const Index& token, const Index& head, const Index& key,
                       const Lanes& lanes) const {
  return kernel_.elements.at(mask, of_score(group, token, head, key), lanes);
}

Val Attention::normaliser(Val maximum, Val total, const Group& group, const Index& head,
                          const Lanes& lanes) const {
  Val with_sink = total;
  if (sinks) {
    Coordinates coordinates = group.batch;
    coordinates.push_back((group.number * heads) + head);
    // If this overflows, the sink takes all the weight, and the factor is rightly 0.
    with_sink = total + maths::exp(kernel_.elements.at(sinks, coordinates, lanes) - softmax_shift(maximum));
  }
  return select(eq(total, 0), 0, 1 / with_sink);
}

Index Attention::first_visible(const Index& position) const {
  if (window == 0) return 0;
  return kernel_.indices.of(max(kernel_.indices.value(position - (window - 1)), 0));
}

} // namespace fhc
