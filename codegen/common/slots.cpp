#include "codegen/common/slots.h"

#include <map>

namespace fhc {
namespace {

void store_slot(const Buffer& place, int64_t bits, const Index& lane, Val slot) {
  OpBuilder& ops = slot.builder().ops;
  if (bits == 32) return place.from(0, DType::i32).store_vector(lane, slot);
  // A bf16 is stored as the upper half of a word, whatever that holds.
  if (bits == 16) return place.from(0, DType::bf16).store_vector(lane, bitcast(ops.getF32Type(), slot << 16));
  place.store_vector(lane, cast_to<mlir::arith::TruncIOp>(ops.getI8Type(), slot));
}

} // namespace

void RowPart::store(const Buffer& panel, int64_t panel_width, const Index& lane,
                    function_ref<Val(int64_t)> word) const {
  for (const Interleaving::Slot& slot : slots) {
    // Bits that come from the same word by the same shift move together, under one mask.
    std::map<std::pair<int64_t, int64_t>, uint32_t> moves;
    for (const auto& [bit, source] : slot.sources)
      moves[{source / 32, bit - source + (8 * word_start(source / 32))}] |= 1U << bit;

    Val bits;
    for (const auto& [move, mask] : moves) {
      const auto [number, shift] = move;
      const Val moved =
          (shift >= 0 ? word(number) << shift : shift_right_unsigned(word(number), -shift)) & mask;
      bits = bits ? bits ^ moved : moved;
    }
    store_slot(panel.from((to + slot.at) * panel_width, DType::i8), 8 * slot.bytes, lane,
               bits ^ slot.flipped);
  }
}

} // namespace fhc
