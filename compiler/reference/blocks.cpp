// Decodes quantized values bit by bit from a format's description. Formats define their values in f32, so
// this file computes in f32 too.
#include "compiler/reference/primitives.h"

#include <cfloat>
#include <cmath>

namespace fhc::reference {
namespace {

using Bytes = std::span<const std::byte>;

int64_t bit_at(Bytes block, int64_t position) {
  return std::to_integer<int64_t>((block[position / 8] >> (position % 8)) & std::byte{1});
}

int64_t level_at(Bytes block, const fh::Field& field, int64_t index) {
  int64_t level = field.flipped();
  for (int64_t bit = 0; bit < field.width(); ++bit) level ^= bit_at(block, field.position(index, bit)) << bit;
  return level;
}

float integer_at(Bytes block, const fh::Field& field, int64_t index) {
  return field.exists() ? static_cast<float>(field.meaning(level_at(block, field, index))) : 1;
}

float e4m3(int64_t level) {
  const int exponent = static_cast<int>(level >> 3) & 15;
  const auto fraction = static_cast<float>(level & 7) / 8;
  if (exponent == 15 && (level & 7) == 7) return NAN;
  const float magnitude = exponent == 0 ? std::ldexp(fraction, -6) : std::ldexp(1 + fraction, exponent - 7);
  return level >= 128 ? -magnitude : magnitude;
}

float code_at(Bytes block, const fh::Format& format, int64_t index) {
  if (format.codes.is_e4m3) return e4m3(level_at(block, format.codes, index));
  const fh::Grid& grid = format.grid;
  if (!grid.exists()) return integer_at(block, format.codes, index);
  int64_t level = grid.level(level_at(block, grid.indices, index / grid.run), index % grid.run);
  if (format.codes.exists())
    for (const int64_t source : format.sources_of_code(index, fh::Grid::sign_bit))
      level ^= bit_at(block, source) << fh::Grid::sign_bit;
  return static_cast<float>(format.codes.meaning(level));
}

float real_at(Bytes bytes, const fh::Real& real) {
  uint32_t bits = 0;
  for (int64_t bit = 0; bit < 8 * byte_width(real.dtype); ++bit)
    bits |= bit_at(bytes, real.position(bit)) << bit;
  if (real.dtype == fh::i8) return std::ldexp(1.F, static_cast<int>(bits) - 128);
  const Bytes own = std::as_bytes(std::span(&bits, 1)).first(byte_width(real.dtype));
  const double value = Array(real.dtype, {}, own).elements[0].real;
  return static_cast<float>(real.is_negated ? -value : value);
}

} // namespace

void dequantize(Array& out, const Array& rows, const fh::Format& format) {
  const std::vector<std::byte> bytes = rows.bytes();
  const int64_t row_length = out.shape[1];
  float scale = 0;
  for (int64_t at = 0; at < out.size(); ++at) {
    const int64_t i = at % row_length % format.values;
    const Bytes row = Bytes(bytes).subspan(at / row_length * rows.shape[1]);
    const Bytes block = row.subspan(format.header_bytes + (at % row_length / format.values * format.bytes));
    const Bytes reals = format.has_header() ? row : block;
    if (i == 0) scale = std::ldexp(real_at(reals, format.scale), static_cast<int>(format.scale_exponent));
    float value =
        scale * integer_at(block, format.group_scales, i / format.group) * code_at(block, format, i);
    if (format.offset.exists())
      value += real_at(reals, format.offset) * integer_at(block, format.group_offsets, i / format.group);
    out.elements[at].real = value;
  }
}

Array rounded_to_bytes(Array rows, int64_t sharing) {
  const int64_t row_length = rows.shape.back();
  for (int64_t at = 0; at < rows.size();) {
    const std::span unit(&rows.elements[at], std::min(sharing, row_length - (at % row_length)));
    float largest = 0;
    bool is_finite = true;
    for (const Number& element : unit) {
      largest = std::max(largest, std::abs(static_cast<float>(element.real)));
      is_finite = is_finite && std::isfinite(element.real);
    }
    const float scale = largest / 127;
    for (Number& element : unit) {
      const double code = scale >= FLT_MIN ? std::nearbyint(static_cast<float>(element.real) / scale) : 0;
      element.real = is_finite ? code * scale : NAN;
    }
    at += std::ssize(unit);
  }
  return rows;
}

} // namespace fhc::reference
