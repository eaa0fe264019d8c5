#include "runtime/quantize/block_layout.h"

#include "runtime/support/halves.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

namespace fh::quantize {

FieldLayout::FieldLayout(const Field& field, int64_t count) : codebook_(field), count_(count) {
  for (int64_t integer = 0; integer < count; ++integer)
    for (int64_t bit = 0, previous = -1; bit < field.width(); ++bit) {
      const int64_t at = field.position(integer, bit);
      if (at < 0) continue;
      if (at == previous + 1 && at % 8 != 0)
        moves_.back().mask = moves_.back().mask << 1 | 1;
      else
        moves_.push_back({static_cast<uint16_t>(integer), static_cast<uint16_t>(at / 8),
                          static_cast<uint8_t>(bit), static_cast<uint8_t>(at % 8), 1});
      previous = at;
    }
}

void FieldLayout::write(const float* numbers, std::byte* block) const {
  std::array<uint8_t, Format::max_values> bits;
  for (int64_t i = 0; i < count_; ++i) bits[i] = codebook_.bits_of(numbers[i]);
  for (const Move move : moves_)
    block[move.byte] |= static_cast<std::byte>((bits[move.integer] >> move.shift_in_integer & move.mask)
                                               << move.shift_in_byte);
}

void FieldLayout::read_bits(const std::byte* block, uint16_t* bits) const {
  std::fill_n(bits, count_, 0);
  for (const Move move : moves_)
    bits[move.integer] |= (static_cast<uint8_t>(block[move.byte]) >> move.shift_in_byte & move.mask)
                          << move.shift_in_integer;
}

void FieldLayout::read(const std::byte* block, float* numbers) const {
  std::array<uint16_t, Format::max_values> bits;
  read_bits(block, bits.data());
  for (int64_t i = 0; i < count_; ++i) numbers[i] = codebook_.number_of(bits[i]);
}

BlockLayout::BlockLayout(Format described)
    : format(std::move(described)),
      group(format.group_scales.exists() || format.group_offsets.exists() ? format.group : format.values),
      codes(format.codes, format.values), group_scales(format.group_scales, format.values / group),
      group_offsets(format.group_offsets, format.values / group),
      grid_indices(format.grid.indices, format.grid.exists() ? format.values / format.grid.run : 0) {}

void BlockLayout::read_codes(const std::byte* block, float* numbers) const {
  const Grid& grid = format.grid;
  if (!grid.exists() && !format.codes.is_e4m3) return codes.read(block, numbers);
  std::array<uint16_t, Format::max_values> bits, indices;
  codes.read_bits(block, bits.data());
  grid_indices.read_bits(block, indices.data());
  for (int64_t i = 0; i < format.values; ++i) {
    if (grid.has_even_signs && i % 8 == 7) bits[i] = std::reduce(&bits[i - 7], &bits[i], 0, std::bit_xor<>());
    numbers[i] = grid.exists() ? static_cast<float>(format.codes.meaning(
                                     bits[i] | grid.level(indices[i / grid.run], i % grid.run)))
                               : io::from_e4m3(bits[i]);
  }
}

float read_real(const Real& real, const std::byte* place) {
  if (!real.exists()) return 0;
  uint32_t bits = 0;
  for (int64_t bit = 0; bit < 8 * byte_width(real.dtype); bit += 4)
    bits |= (static_cast<uint32_t>(place[real.position(bit) / 8]) >> real.position(bit) % 8 & 0xF) << bit;
  if (real.dtype == i8) return std::ldexp(1.F, static_cast<int>(bits) - 128);
  const float value =
      real.dtype == f16 ? io::from_f16(bits) : std::bit_cast<float>(real.dtype == bf16 ? bits << 16 : bits);
  return real.is_negated ? -value : value;
}

void write_real(const Real& real, float value, std::byte* place) {
  if (!real.exists()) return;
  if (real.is_negated) value = -value;
  auto bits = std::bit_cast<uint32_t>(value);
  if (real.dtype != f32) bits = real.dtype == f16 ? io::to_f16(value) : io::to_bf16(value);
  std::memcpy(place + real.at, &bits, byte_width(real.dtype));
}

float largest_real(const Real& real) { return real.dtype == f16 ? 65504 : 0x1.FEp127F; }

float smallest_real(const Real& real) {
  return real.dtype == f16 ? 0x1p-24F : std::numeric_limits<float>::min();
}

float nearest_real(const Real& real, double value) {
  if (!real.exists()) return 0;
  const double limit = largest_real(real);
  const Real alone{0, real.dtype};
  std::array<std::byte, sizeof(float)> stored{};
  write_real(alone, static_cast<float>(std::clamp(value, -limit, limit)), stored.data());
  return read_real(alone, stored.data());
}

} // namespace fh::quantize
