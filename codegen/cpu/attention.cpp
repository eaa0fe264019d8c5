#include "codegen/cpu/attention.h"

#include "codegen/common/numerics.h"

namespace fhc::cpu {

Attention::Attention(Kernel& kernel, AttentionOp op)
    : kernel(kernel), op(op), dtype(type_of(op).dtype), lanes(kernel.target.lanes(dtype)),
      batch_shape(subshape(shape_of(op), 0, type_of(op).rank() - 3)), tokens(type_of(op).extent(-3)),
      keys(type_of(op.getKeys()).extent(-3)), groups(type_of(op.getKeys()).extent(-2).value()),
      heads(type_of(op).extent(-2).value() / groups), key_width(shape_of(op.getKeys()).back().value()),
      value_width(shape_of(op).back().value()) {}

Attention::Group Attention::group(const Index& flat) const {
  return {kernel.indices.unflatten(flat / groups, batch_shape), flat % groups};
}

Coordinates Attention::of_head(const Group& group, const Index& token, const Index& head,
                               const Index& last) const {
  Coordinates coordinates = group.batch;
  coordinates.append({token, (group.number * heads) + head, last});
  return coordinates;
}

Val Attention::query(const Group& group, const Index& token, const Index& head, const Index& d,
                     const Lanes& active) const {
  const double scale =
      op.getScale() ? op.getScaleAttr().getValueAsDouble() : 1 / std::sqrt(static_cast<double>(key_width));
  return kernel.elements.at(op.getQueries(), of_head(group, token, head, d), active) * scale;
}

void Attention::store_result(const Group& group, const Index& token, const Index& head, const Index& e,
                             Val value, const Lanes& active) const {
  kernel.result(op).store(kernel.indices.flatten(of_head(group, token, head, e), shape_of(op)), value,
                          active);
}

Val Attention::masked(Val scores, const Group& group, const Index& token, const Index& head, const Index& key,
                      const Lanes& active) const {
  Coordinates coordinates = group.batch;
  coordinates.append({(group.number * heads) + head, token, key});
  const Val mask = kernel.elements.at(op.getMask(), coordinates, active);
  if (!mask.is_float()) return select(mask, scores, minus_infinity);
  return select(eq(mask, minus_infinity), minus_infinity, scores + mask);
}

Val Attention::stage(Value tensor, const Group& group, const Index& first, const Index& count,
                     const Buffer& into, int64_t row_stride) const {
  IndexBuilder& indices = kernel.indices;
  const Val zeros = identity_of(kernel.code, Function::add, dtype).spread(lanes);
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
  if (op.getWindow() == 0) return 0;
  return kernel.indices.of(max(kernel.indices.value(position - (op.getWindow() - 1)), 0));
}

void emit_attention(Kernel& kernel, AttentionOp op) {
  const Attention attention(kernel, op);
  if (attention.tokens == 1)
    emit_attention_step(attention);
  else
    emit_attention_blocks(attention);
}

} // namespace fhc::cpu
