#include "codegen/cpu/attention.h"

#include "codegen/common/numerics.h"

namespace fhc::cpu {

Attention::Attention(Kernel& kernel, std::array<Value, 4> operands, bool causal, int64_t window,
                     mlir::FloatAttr given_scale)
    : kernel(kernel), queries(operands[0]), keys(operands[1]), values(operands[2]), mask(operands[3]),
      causal(causal), window(window), dtype(type_of(queries).dtype), lanes(kernel.target.lanes(dtype)),
      batch_shape(subshape(shape_of(queries), 0, type_of(queries).rank() - 3)),
      tokens(type_of(queries).extent(-3)), key_count(type_of(keys).extent(-3)),
      groups(type_of(keys).extent(-2).value()), heads(type_of(queries).extent(-2).value() / groups),
      key_width(shape_of(keys).back().value()), value_width(shape_of(values).back().value()),
      scale(given_scale ? given_scale.getValueAsDouble() : 1 / std::sqrt(static_cast<double>(key_width))) {}

Val Attention::number(double value) const {
  return kernel.code.constant(register_type(kernel.code, dtype), value);
}

Attention::Group Attention::group(const Index& flat) const {
  return {kernel.indices.unflatten(flat / groups, batch_shape), flat % groups};
}

Coordinates Attention::of_head(const Group& group, const Index& token, const Index& head,
                               const Index& last) const {
  Coordinates coordinates = group.batch;
  coordinates.append({token, (group.number * heads) + head, last});
  return coordinates;
}

Val Attention::masked(Val scores, const Group& group, const Index& token, const Index& head, const Index& key,
                      const Lanes& active) const {
  Coordinates coordinates = group.batch;
  coordinates.append({(group.number * heads) + head, token, key});
  const Val element = kernel.elements.at(mask, coordinates, active);
  if (!element.is_float()) return select(element, scores, minus_infinity);
  return select(eq(element, minus_infinity), minus_infinity, scores + element);
}

Val Attention::stage(Value tensor, const Group& group, const Index& first, const Index& count,
                     const Buffer& into, int64_t row_stride) const {
  IndexBuilder& indices = kernel.indices;
  const Val zeros = filled(0);
  const Val poison = indices.fold(count, 1, {zeros}, [&](const Index& row, const Vals& so_far) {
    const Val of_row = indices.fold_vectors(indices.of(shape_of(tensor).back()), lanes, {zeros},
                                            [&](const Index& d, const Lanes& active, const Vals& partial) {
                                              Coordinates coordinates = group.batch;
                                              coordinates.append({first + row, group.number, d});
                                              Val value = kernel.elements.at(tensor, coordinates, active);
                                              if (active.mask) value = select(active.mask, value, 0);
                                              into.store((row * row_stride) + d, value, {lanes});
                                              return Vals{mul_add(value, 0, partial[0])};
                                            })[0];
    return Vals{so_far[0] + of_row};
  })[0];
  return any_lane(ne(poison, poison));
}

Index Attention::first_visible(const Index& position) const {
  if (window == 0) return 0;
  return kernel.indices.of(max(kernel.indices.value(position - (window - 1)), 0));
}

void emit_attention(Kernel& kernel, AttentionOp op) {
  const Attention attention(kernel, op);
  if (attention.tokens == 1)
    emit_attention_step(attention, op);
  else
    emit_attention_blocks(attention, op);
}

} // namespace fhc::cpu
