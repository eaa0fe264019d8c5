#include "codegen/common/blocks.h"

#include "codegen/common/numerics.h"

namespace fhc {

BlockReader::BlockReader(IndexBuilder& indices, DequantizeOp op, const Buffer& panels)
    : layout(format_of(op.getFormat())), panel_width(op.getPanelWidthAttr().getInt()), panels(panels),
      indices_(indices), row_bytes_(layout.row_bytes(shape_of(op)[1].value())) {}

Index BlockReader::block_at(const Index& unit) const {
  return (unit / layout.units_in_block() * layout.block_bytes()) + layout.header_bytes();
}

Index BlockReader::unit_at(const Index& unit) const {
  return block_at(unit) + layout.first_unit_at() + (unit % layout.units_in_block() * layout.unit_bytes());
}

Index BlockReader::position(const Index& row, const Index& unit) const {
  return ((row / panel_width * row_bytes_) + unit_at(unit)) * panel_width;
}

SmallVector<std::pair<Index, DType>> BlockReader::slots_of(const Index& unit) const {
  SmallVector<std::pair<Index, DType>> slots = {{scale_at(unit), format.scale.dtype}};
  if (format.offset.exists()) slots.emplace_back(scale_at(unit) + layout.offset_at(), format.offset.dtype);
  for (int64_t at = 0; at < layout.unit_bytes(); at += byte_width(slots.back().second))
    slots.emplace_back(unit_at(unit) + at, at < layout.planes.front().at ? DType::i8 : DType::i32);
  return slots;
}

Index BlockReader::slot_offset(const Index& row, const Index& at, DType dtype) const {
  return (((row / panel_width * row_bytes_) + at) * (panel_width / byte_width(dtype))) + (row % panel_width);
}

Vals BlockReader::fetch(const Index& first_row, const Index& unit) const {
  Vals words;
  for (const auto& [at, dtype] : slots_of(unit))
    words.push_back(
        panels.from(0, DType::i32)
            .load_vector(slot_offset(first_row, at, dtype) * byte_width(dtype) / 4, byte_width(dtype)));
  return words;
}

Val BlockReader::load_slot(const Place& place, const Index& at, DType dtype) const {
  if (place.fetched.empty())
    return panels.from(0, dtype).load(slot_offset(place.row, at, dtype), place.lanes);
  const auto slots = slots_of(place.unit);
  const Val words = place.fetched[llvm::find(slots, std::pair(at, dtype)) - slots.begin()];
  return from_memory(reinterpret(memory_type(indices_.code, dtype), words), dtype);
}

Val BlockReader::levels(const Place& place, const Index& step) const {
  Val joined;
  for (const Interleaving::Plane& plane : layout.planes) {
    Val word =
        load_slot(place, unit_at(place.unit) + plane.at + (step / plane.steps_in_word() * 4), DType::i32);
    const Val shift =
        convert(indices_.value(step % plane.steps_in_word() * plane.width), DType::i64, DType::i32);
    word = (shift_right_unsigned(word, shift) & in_each_byte((1 << plane.width) - 1)) << plane.shift;
    joined = joined ? joined | word : word;
  }
  return joined;
}

Val BlockReader::times_field(Val factor, const fh::Field& field, Interleaving::Place where,
                             const Place& place, const Index& group) const {
  if (!field.exists()) return factor;
  const Val byte =
      load_slot(place, unit_at(place.unit) + (group * layout.group_bytes) + where.byte, DType::i8);
  Val level = cast_to<mlir::arith::ExtUIOp>(indices_.code.ops.getI32Type(), byte) >> where.shift;
  if (layout.group_bytes == 1 && format.group_offsets.exists()) level = level & (field.level_count() - 1);
  return factor * convert(level - field.zero_level(), DType::i32, DType::f32);
}

Val BlockReader::scale(const Place& place, const Index& group) const {
  const Val real = load_slot(place, scale_at(place.unit), format.scale.dtype);
  return times_field(real, format.group_scales, layout.group_scale, place, group);
}

Val BlockReader::offset(const Place& place, const Index& group) const {
  const Index at = scale_at(place.unit) + layout.offset_at();
  return times_field(load_slot(place, at, format.offset.dtype), format.group_offsets, layout.group_offset,
                     place, group);
}

Val BlockReader::value(const Index& row, const Index& column, const Lanes& lanes) const {
  const Place place{row, column / Format::unit, lanes};
  const Index within = column % Format::unit;
  const Val byte = convert(indices_.value(within % Interleaving::step_values * 8), DType::i64, DType::i32);
  const Val level = shift_right_unsigned(levels(place, within / Interleaving::step_values), byte) & 0xFF;
  const Val code =
      format.codes.table.empty() ? level - format.codes.zero_level() : look_up(level, format.codes.table);

  const Index group = layout.groups_in_unit() == 1 ? 0 : within / format.group;
  const Val scaled = scale(place, group) * convert(code, DType::i32, DType::f32);
  return format.offset.exists() ? scaled + offset(place, group) : scaled;
}

Val magnitude_bits(Val x) { return bitcast(x.builder().ops.getI32Type(), x) & INT32_MAX; }

ByteScale::ByteScale(Val largest) {
  const Val real = bitcast(largest.builder().ops.getF32Type(), largest);
  step = (real / max_activation) + (real - real);
}

Val ByteScale::codes(Val values) const {
  // Adding this leaves the nearest integer in the low bits.
  constexpr double integer_place = 0x1.8p23;
  const Val divisor =
      select(step >= std::numeric_limits<float>::min(), step, std::numeric_limits<double>::infinity());
  return bitcast(step.builder().ops.getI32Type(), (values / divisor) + integer_place);
}

Val look_up(Val levels, ArrayRef<int64_t> table) {
  if (table.size() == 1) return levels.builder().constant(levels.type(), table[0]);
  const size_t half = table.size() / 2;
  const Val low = look_up(levels, table.take_front(half));
  const Val high = look_up(levels, table.drop_front(half));
  return select(eq(levels & half, 0), low, high);
}

} // namespace fhc
