#include "codegen/common/attention.h"

#include "codegen/common/numerics.h"
#include "compiler/ir/properties.h"

namespace fhc {

AttentionGeometry::AttentionGeometry(std::array<Value, 4> operands, bool causal, int64_t window,
                                     mlir::FloatAttr given_scale, bool may_round)
    : queries(operands[0]), keys(operands[1]), values(operands[2]), mask(operands[3]), causal(causal),
      window(std::min(window, fh::rules::max_extent)), dtype(type_of(queries).dtype),
      batch_shape(subshape(shape_of(queries), 0, type_of(queries).rank() - 3)),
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

Val Attention::masked(Val scores, const Group& group, const Index& token, const Index& head, const Index& key,
                      const Lanes& lanes) const {
  Coordinates coordinates = group.batch;
  coordinates.append({(group.number * heads) + head, token, key});
  const Val element = kernel_.elements.at(mask, coordinates, lanes);
  if (!element.is_float()) return select(element, scores, minus_infinity);
  return select(eq(element, minus_infinity), minus_infinity, scores + element);
}

Index Attention::first_visible(const Index& position) const {
  if (window == 0) return 0;
  return kernel_.indices.of(max(kernel_.indices.value(position - (window - 1)), 0));
}

} // namespace fhc
