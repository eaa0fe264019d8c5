#include "codegen/cpu/attention/attention.h"

namespace fhc::cpu {

Vals Attention::fold_head(int64_t width, const Vals& carried,
                          function_ref<Vals(Index, const Lanes&, const Vals&)> body) const {
  constexpr int64_t max_unrolled = 16;
  IndexBuilder& indices = kernel.indices;
  if (width > max_unrolled * lanes) return indices.fold_vectors(width, lanes, carried, body);
  Vals values = carried;
  for (int64_t d = 0; d < width; d += lanes)
    values = body(indices.of(Dim(d)).along_lanes(lanes),
                  d + lanes <= width ? Lanes{lanes} : indices.first_lanes(width - d, lanes), values);
  return values;
}

Val Attention::pack(Value tensor, const Group& group, const Index& first, const Index& count,
                    const Buffer& into, int64_t row_stride) const {
  const Val poison = kernel.indices.fold(count, 1, {filled(0)}, [&](const Index& row, const Vals& so_far) {
    const auto copy = [&](const Index& d, const Lanes& active, const Vals& partial) {
      Val value = kernel.elements.at(tensor, of_key(group, first + row, d), active);
      if (active.mask) value = select(active.mask, value, 0);
      into.store((row * row_stride) + d, value, {lanes});
      return Vals{mul_add(value, 0, partial[0])};
    };
    return Vals{so_far[0] + fold_head(shape_of(tensor).back().value(), {filled(0)}, copy)[0]};
  })[0];
  return any_lane(ne(poison, poison));
}

void emit_attention(Kernel& kernel, AttentionOp op) {
  const Attention attention(kernel, op);
  if (attention.tokens == 1)
    emit_decode(attention, op);
  else
    emit_prefill(attention, op);
}

} // namespace fhc::cpu
