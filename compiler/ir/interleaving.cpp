#include "compiler/ir/interleaving.h"

namespace fhc {
namespace {

using Slot = Interleaving::Slot;

/// Puts the bits [first_bit, first_bit + width) of a level into the slot, from its bit `to` on.
void fill_slot(Slot& slot, int64_t to, const fh::Field& field, int64_t index, int64_t first_bit,
               int64_t width) {
  for (int64_t bit = 0; bit < width; ++bit) {
    slot.sources.emplace_back(to + bit, field.position(index, first_bit + bit));
    slot.flipped |= static_cast<uint32_t>((field.flipped() >> (first_bit + bit)) & 1) << (to + bit);
  }
}

void fill_code(Slot& slot, int64_t to, const Format& format, int64_t index,
               const Interleaving::Plane& plane) {
  if (!format.grid.exists()) return fill_slot(slot, to, format.codes, index, plane.shift, plane.width);
  for (const int64_t source : format.sources_of_code(index, plane.shift))
    slot.sources.emplace_back(to, source);
}

} // namespace

Interleaving::Interleaving(Format described) : format(std::move(described)) {
  const int64_t scale_bits = format.group_scales.width();
  const int64_t both_bits = scale_bits + format.group_offsets.width();
  group_bytes = llvm::divideCeilSigned(both_bits, 8);
  group_offset = both_bits <= 8 ? Place{0, scale_bits} : Place{1, 0};

  Plane next{words_at() + runs_in_unit(), 0, 0};
  if (format.grid.exists()) {
    if (format.codes.exists()) planes.push_back({next.at, 1, fh::Grid::sign_bit});
    return;
  }
  for (const int64_t width : {8, 4, 2, 1}) {
    if ((format.codes.width() & width) == 0) continue;
    planes.push_back({next.at, width, next.shift});
    next = {next.at + (width * step_values), 0, next.shift + width};
  }
}

SmallVector<Slot> Interleaving::real_slots() const {
  SmallVector<Slot> slots;
  for (const auto& [real, at] :
       {std::pair(format.scale, int64_t{0}), std::pair(format.offset, offset_at())}) {
    if (!real.exists()) continue;
    const int64_t bits = 8 * byte_width(real.dtype);
    slots.push_back({at, bits / 8, {}, static_cast<uint32_t>(real.is_negated) << (bits - 1)});
    for (int64_t bit = 0; bit < bits; ++bit) slots.back().sources.emplace_back(bit, real.position(bit));
  }
  return slots;
}

void Interleaving::add_index_slots(SmallVector<Slot>& slots, int64_t unit, int64_t unit_at) const {
  const int64_t first = unit * runs_in_unit();
  const int64_t high = high_index_bits();
  for (int64_t run = 0; run < runs_in_unit() && high > 0; ++run) {
    if (run * high % 8 == 0) slots.push_back({unit_at + high_indices_at() + (run * high / 8), 1});
    fill_slot(slots.back(), run * high % 8, format.grid.indices, first + run, 8, high);
  }
  for (int64_t run = 0; run < runs_in_unit(); ++run) {
    if (run % 4 == 0) slots.push_back({unit_at + words_at() + run, 4});
    fill_slot(slots.back(), run % 4 * 8, format.grid.indices, first + run, 0, 8);
  }
}

SmallVector<Slot> Interleaving::block_slots() const {
  SmallVector<Slot> slots = format.has_header() ? SmallVector<Slot>() : real_slots();
  for (int64_t first = 0; first < format.values; first += Format::unit) {
    const int64_t unit_at = first_unit_at() + (first / Format::unit * unit_bytes());
    for (int64_t group = 0; group < groups_in_unit() && group_bytes > 0; ++group) {
      const size_t base = slots.size();
      for (int64_t byte = 0; byte < group_bytes; ++byte)
        slots.push_back({unit_at + (group * group_bytes) + byte, 1});
      const auto place = [&](const fh::Field& field, Place at) {
        fill_slot(slots[base + at.byte], at.shift, field, (first / format.group) + group, 0, field.width());
      };
      place(format.group_scales, group_scale);
      place(format.group_offsets, group_offset);
    }
    add_index_slots(slots, first / Format::unit, unit_at);
    for (const Plane& plane : planes) {
      for (int64_t i = 0; i < Format::unit; ++i) {
        const int64_t step = i / step_values;
        if (i % (step_values * plane.steps_in_word()) == 0)
          slots.push_back({unit_at + plane.at + (step / plane.steps_in_word() * 4), 4});
        fill_code(slots.back(), (i % step_values * 8) + (step % plane.steps_in_word() * plane.width), format,
                  first + i, plane);
      }
    }
  }
  return slots;
}

} // namespace fhc
