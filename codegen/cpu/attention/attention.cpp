#include "codegen/cpu/attention/attention.h"

#include "codegen/common/maths.h"

namespace fhc::cpu {

Merge Merge::of(Val old_maximum, Val tile_maximum) {
  const Val maximum = quick_max(tile_maximum, old_maximum);
  const Val shift = softmax_shift(maximum);
  return {maximum, maths::exp(old_maximum - shift), maths::exp(tile_maximum - shift)};
}

/// Three vectors load less for each product than two, but with 16 registers they leave none to spare.
Microkernel Attention::choose_product_tile() const {
  const int64_t vectors = kernel.target.vector_registers > 16 ? 3 : 2;
  return {kernel.target.accumulators() / vectors, vectors, lanes};
}

Attention::KeyTiles Attention::key_tiles(const Index& first, const Index& end) const {
  IndexBuilder& indices = kernel.indices;
  const Index keys = indices.of(max(indices.value(end - first), 0));
  Index skipped = 0;
  if (first_position_ && (first != 0 || *first_position_ != 0)) {
    // Adding whole tiles keeps the dividend from being negative.
    const int64_t margin = round_up(std::max<int64_t>(-first_position_->min(), 0), tile_keys);
    skipped = indices.of(indices.value(first + indices.of(*first_position_) + margin) % tile_keys);
  }
  return {ceil_div(skipped + keys, tile_keys), first, keys, skipped, tile_keys};
}

KeyTile Attention::KeyTiles::operator[](const Index& number) const {
  const Index start = number * tile_keys;
  if (skipped == 0) return {first + start, min(keys - start, tile_keys)};
  const Index begin = max(start, skipped);
  return {first + begin - skipped, min(start + tile_keys, skipped + keys) - begin};
}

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
