#include "codegen/common/blocks.h"

#include "codegen/common/constants.h"
#include "codegen/common/numerics.h"

namespace fhc {
namespace {

std::string words_of(const fh::Grid& grid) {
  std::string bytes;
  for (int64_t index = 0; grid.exists() && index < grid.indices.level_count(); ++index)
    for (int64_t i = 0; i < Interleaving::step_values; ++i) {
      const int64_t second = grid.run > Interleaving::step_values ? grid.level(index, i + 4) : 0;
      bytes.push_back(static_cast<char>(grid.level(index, i) | (second << 4)));
    }
  return bytes;
}

/// Decodes a byte that is a float with a sign, 4 bits of exponent and 3 of fraction. It has NaN, but no
/// infinity. Its denormals take a path of their own, since kernels flush those of f32 to zero.
Val from_e4m3(Val byte) {
  const mlir::Type f32 = byte.builder().ops.getF32Type();
  const Val bits = byte & 0x7F;
  const Val normal = select(eq(bits, 0x7F), std::numeric_limits<double>::quiet_NaN(),
                            bitcast(f32, (bits << 20) + ((127 - 7) << 23)));
  const Val magnitude = select(bits < 8, convert(bits, DType::i32, DType::f32) * 0x1p-9, normal);
  return bitcast(f32, bitcast(byte.element(), magnitude) | ((byte >> 7) << 31));
}

/// Gives 2 ^ (e - 128) for an unsigned byte e. The two smallest are denormal.
Val from_exponent(Val byte) {
  OpBuilder& ops = byte.builder().ops;
  const Val exponent = cast_to<mlir::arith::ExtUIOp>(ops.getI32Type(), byte);
  return bitcast(ops.getF32Type(), max((exponent - 1) << 23, (min(exponent, 1) + 1) << 21));
}

} // namespace

BlockReader::BlockReader(IndexBuilder& indices, DequantizeOp op, const Buffer& panels)
    : layout(format_of(op.getFormat())), panel_width(op.getPanelWidthAttr().getInt()), panels(panels),
      indices_(indices), row_bytes_(layout.row_bytes(shape_of(op)[1].value())),
      grid_words_(words_of(format.grid)) {}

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
    slots.emplace_back(unit_at(unit) + at, at < layout.words_at() ? DType::i8 : DType::i32);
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

Val BlockReader::load_byte(const Place& place, const Index& within_unit) const {
  return cast_to<mlir::arith::ExtUIOp>(indices_.code.ops.getI32Type(),
                                       load_slot(place, unit_at(place.unit) + within_unit, DType::i8));
}

Val BlockReader::grid_levels(const Place& place, const Index& step) const {
  const auto bits_of = [&](Val word, const Index& first, int64_t mask) {
    return shift_right_unsigned(word, convert(indices_.value(first), DType::i64, DType::i32)) & mask;
  };
  const int64_t steps_in_run = format.grid.run / Interleaving::step_values;
  const Index run = step / steps_in_run;
  const Val low = load_slot(place, unit_at(place.unit) + layout.words_at() + (run / 4 * 4), DType::i32);
  Val index = bits_of(low, run % 4 * 8, 0xFF);
  if (const int64_t high = layout.high_index_bits(); high > 0) {
    const Val byte = load_byte(place, (run * high / 8) + layout.high_indices_at());
    index = index | (bits_of(byte, run * high % 8, (1 << high) - 1) << 8);
  }
  const Buffer points(indices_, address_of_constants(indices_.code, grid_words_), DType::i32);
  const Val point = points.load(indices_.of(convert(index, DType::i32, DType::i64)), place.lanes);
  return bits_of(point, step % steps_in_run * 4, in_each_byte(0xF));
}

Val BlockReader::levels(const Place& place, const Index& step) const {
  Val joined = format.grid.exists() ? grid_levels(place, step) : Val();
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
  Val level = load_byte(place, (group * layout.group_bytes) + where.byte) >> where.shift;
  if (layout.group_bytes == 1 && format.group_offsets.exists()) level = level & (field.level_count() - 1);
  return factor *
         convert(field.is_odd ? (level * 2) + 1 : level - field.zero_level(), DType::i32, DType::f32);
}

Val BlockReader::scale(const Place& place, const Index& group) const {
  Val real = load_slot(place, scale_at(place.unit), format.scale.dtype);
  if (format.scale.dtype == DType::i8) real = from_exponent(real);
  if (format.scale_exponent != 0) real = real * std::exp2(format.scale_exponent);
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
  const Val scaled =
      scale(place, group) * (format.codes.is_e4m3 ? from_e4m3(code) : convert(code, DType::i32, DType::f32));
  return format.offset.exists() ? scaled + offset(place, group) : scaled;
}

Val magnitude_bits(Val x) { return bitcast(x.builder().ops.getI32Type(), x) & INT32_MAX; }

ByteScale::ByteScale(Val largest) {
  const Val real = bitcast(largest.builder().ops.getF32Type(), largest);
  // The difference is 0, but NaN for an infinity, so a unit that is not finite gives NaN.
  step = (real / max_activation) + (real - real);
}

Val byte_codes(Val values, Val step) {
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
