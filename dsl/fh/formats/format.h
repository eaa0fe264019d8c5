// A quantized format as data: where a block's bit fields lie, and how they give its values.
// The kernels, the packing and the encoder are all derived from this. fh/formats/formats.h has the usual
// formats.
//
// Value i of a block, which lies in group j = i / group, is computed in f32, with each step rounded:
//
//     (scale * group_scales[j]) * codes[i]  +  offset * group_offsets[j]
//
// The scale may be times a fixed power of two. What a format lacks is left out of that formula. A row of a
// matrix is a header, which is usually empty, and then its blocks.
#pragma once

#include "fh/core/type.h"

namespace fh {

/// Says where a block stores some of the bits of each integer in a run. Bit 8 b + i of a block is bit i of
/// its byte b.
struct Bits {
  struct Repeat {
    int64_t count = 1;
    int64_t stride = 0; ///< in bits
    [[gnu::always_inline]] friend constexpr bool operator==(const Repeat&, const Repeat&) = default;
  };

  int64_t at = 0; ///< the position of the first integer's lowest bit
  int64_t width = 0;
  List<Repeat> repeats; ///< innermost first, like the loops that would visit the integers in order
  int64_t shift = 0;    ///< the place of these bits within each integer
  int64_t first = 0;    ///< the index of the first integer of the run

  constexpr int64_t count() const {
    int64_t product = 1;
    for (const Repeat& repeat : repeats) product *= repeat.count;
    return product;
  }

  [[gnu::always_inline]] friend constexpr bool operator==(const Bits&, const Bits&) = default;
};

/// A field is an array of integers of up to 8 bits. An integer's bits, read as unsigned, are its level, and
/// it stands for the number level - zero.
struct Field {
  List<Bits> parts;
  int64_t zero = 0;
  bool is_signed = false; ///< in two's complement: the level has the top bit flipped, and `zero` is unused
  List<int64_t> table;    ///< if not empty, what each level stands for: up to 16 numbers in [-128, 127]
  bool is_odd = false;    ///< A level stands for 2 level + 1.
  bool is_e4m3 = false;   ///< A level is a float with 4 bits of exponent and 3 of fraction, and no integer.

  constexpr bool exists() const { return !parts.empty(); }

  constexpr int64_t width() const {
    int64_t bits = 0;
    for (const Bits& part : parts) bits = std::max(bits, part.shift + part.width);
    return bits;
  }
  constexpr int64_t level_count() const { return int64_t{1} << width(); }
  /// The stored bits become the level by an exclusive or with this mask.
  constexpr int64_t flipped() const { return is_signed ? level_count() / 2 : 0; }
  constexpr int64_t zero_level() const { return is_signed ? flipped() : zero; }
  constexpr int64_t meaning(int64_t level) const {
    if (is_odd) return (2 * level) + 1;
    return table.empty() ? level - zero_level() : table[level];
  }

  /// Returns the position in the block of bit `bit` of integer `index`, or -1 if it is not stored.
  constexpr int64_t position(int64_t index, int64_t bit) const {
    for (const Bits& part : parts) {
      int64_t rest = index - part.first;
      if (rest < 0 || rest >= part.count() || bit < part.shift || bit >= part.shift + part.width) continue;
      int64_t at = part.at + bit - part.shift;
      for (const Bits::Repeat& repeat : part.repeats) {
        at += rest % repeat.count * repeat.stride;
        rest /= repeat.count;
      }
      return at;
    }
    return -1;
  }

  [[gnu::always_inline]] friend constexpr bool operator==(const Field&, const Field&) = default;
};

/// Locates an f16, bf16 or f32 by its byte offset in the block, or in the header if the format has one. An i8
/// is only an exponent: the byte e, read as unsigned, stands for 2 ^ (e - 128).
struct Real {
  int64_t at = -1;
  DType dtype = f16;
  bool is_negated = false;
  /// If set, its bits lie four by four in the top nibbles of the 16-bit words from `at` on.
  bool is_scattered = false;

  constexpr bool exists() const { return at >= 0; }
  constexpr int64_t position(int64_t bit) const {
    return (8 * at) + (is_scattered ? (bit / 4 * 16) + 12 + (bit % 4) : bit);
  }
  [[gnu::always_inline]] friend constexpr bool operator==(const Real&, const Real&) = default;
};

/// Vector quantization: one index picks a point, which holds the low three bits of the levels of a run of
/// adjacent codes. The fourth bit of each is a sign that the codes' own parts hold. If there are no such
/// parts, the top bit of the index is the fourth bit of the whole run. The codes' table gives the levels'
/// meaning.
struct Grid {
  static constexpr int64_t sign_bit = 3;

  int64_t run = 0; ///< 4 or 8
  /// Each point is 16 bits, as four hexadecimal digits. Its levels share those equally, from the lowest on.
  std::string_view points = {};
  Field indices = {};
  /// If set, the last of each 8 signs is not stored, and makes the number of those that are set even.
  bool has_even_signs = false;

  constexpr bool exists() const { return run != 0; }
  constexpr int64_t level(int64_t index, int64_t within) const {
    const int64_t count = std::ssize(points) / 4;
    int64_t point = 0;
    for (const char digit : points.substr(index % count * 4, 4))
      point = (point * 16) + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    const int64_t bits = 16 / run;
    return ((point >> (bits * within)) & ((1 << bits) - 1)) | (index / count << sign_bit);
  }
  [[gnu::always_inline]] friend constexpr bool operator==(const Grid&, const Grid&) = default;
};

struct Format {
  /// Kernels work on this many values of a row at a time, and as many activations share one scale.
  static constexpr int64_t unit = 32;
  static constexpr int64_t max_values = 1024;

  Text name;
  int64_t values = unit; ///< the number of values in a block
  int64_t bytes = 0;     ///< the size of a block
  Field codes;
  Real scale;
  Real offset;
  int64_t group = unit; ///< the values that share an element of the two fields below
  Field group_scales;
  Field group_offsets;
  /// If not 0, the scale and the offset lie in the header and hold for the whole row. Only then may a row end
  /// within a block; the rest of that block is ignored.
  int64_t header_bytes = 0;
  bool is_per_tensor = false; ///< asks the encoder to give all rows the same header
  int64_t scale_exponent = 0; ///< The scale is multiplied by 2 to this power.
  Grid grid = {};

  /// The encoder handles only integer codes that are chosen one by one, under a float scale. A model's own
  /// formats must be of that kind too.
  constexpr bool is_writable() const {
    const auto is_plain = [](const Field& field) { return !field.is_odd && !field.is_e4m3; };
    return is_plain(codes) && is_plain(group_scales) && is_plain(group_offsets) && !grid.exists() &&
           scale_exponent == 0 && scale.dtype != i8 && !scale.is_scattered && !offset.is_scattered;
  }

  /// Lists the bits of a block whose exclusive or is one bit of a code's level. That is one bit, unless it is
  /// the last of some even signs.
  constexpr List<int64_t> sources_of_code(int64_t index, int64_t bit) const {
    if (!grid.has_even_signs || index % 8 != 7) return {codes.position(index, bit)};
    List<int64_t> sources;
    for (int64_t other = index - 7; other < index; ++other) sources.push_back(codes.position(other, bit));
    return sources;
  }

  constexpr bool has_header() const { return header_bytes != 0; }
  constexpr bool divides(int64_t row_length) const {
    return row_length > 0 && (has_header() || row_length % values == 0);
  }
  constexpr int64_t blocks_in(int64_t row_length) const { return (row_length + values - 1) / values; }
  constexpr int64_t row_bytes(int64_t row_length) const {
    return header_bytes + (blocks_in(row_length) * bytes);
  }

  /// In a tensor of two or more axes, a row is one whole channel if rows have headers, and otherwise the last
  /// axis.
  template <typename Extents>
  constexpr int64_t row_length(const Extents& shape) const {
    int64_t length = 1;
    for (size_t axis = has_header() ? 1 : shape.size() - 1; axis < shape.size(); ++axis)
      length *= shape[axis];
    return length;
  }

  [[gnu::always_inline]] friend constexpr bool operator==(const Format&, const Format&) = default;
};

namespace rules {

constexpr void require_each_bit_once(const Format& format) {
  const auto check = [&](bool condition, const auto&... reason) {
    require(condition, "the format '", format.name, "' ", reason...);
  };
  List<char> taken(8 * (format.bytes + format.header_bytes), 0);
  const auto take = [&](int64_t bit, int64_t first_byte, int64_t bytes, std::string_view what) {
    check(bit >= 0 && bit < 8 * bytes, "lacks a bit of its ", what, ", or has it outside the block");
    check(taken[(8 * first_byte) + bit]++ == 0, "uses bit ", bit, " twice, the second time for its ", what);
  };
  const auto take_real = [&](const Real& real, std::string_view what) {
    check(is_float(real.dtype) && real.dtype != f64, "must have its ", what, " in f32, f16 or bf16");
    for (int64_t bit = 0; real.exists() && bit < 8 * byte_width(real.dtype); ++bit)
      take((8 * real.at) + bit, format.has_header() ? format.bytes : 0,
           format.has_header() ? format.header_bytes : format.bytes, what);
  };
  const auto take_field = [&](const Field& field, int64_t count, std::string_view what) {
    if (!field.exists()) return;
    check(field.width() >= 1 && field.width() <= 8, "must have from 1 to 8 bits in each of its ", what);
    check(field.zero >= 0 && field.zero < field.level_count(), "has a zero that is no level of its ", what);
    check(field.table.empty() ||
              (&field == &format.codes && field.width() <= 4 &&
               std::ssize(field.table) == field.level_count() &&
               std::ranges::all_of(field.table, [](int64_t n) { return n >= -128 && n <= 127; })),
          "may have a table only for codes of up to 4 bits, with a number in [-128, 127] for each");
    for (int64_t i = 0; i < count * field.width(); ++i)
      take(field.position(i / field.width(), i % field.width()), 0, format.bytes, what);
  };
  take_real(format.scale, "scale");
  take_real(format.offset, "offset");
  take_field(format.codes, format.values, "codes");
  take_field(format.group_scales, format.values / format.group, "group scales");
  take_field(format.group_offsets, format.values / format.group, "group offsets");
}

/// Refuses a description that leaves a bit undefined, uses one twice, or is past the limits.
constexpr void require_valid(const Format& format) {
  const auto check = [&](bool condition, const auto&... reason) {
    require(condition, "the format '", format.name, "' ", reason...);
  };
  check(!format.name.empty() && format.name.view().find_first_not_of(
                                    "abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos,
        "must be named in small letters, digits and underscores");
  check(format.values > 0 && format.values % Format::unit == 0 && format.values <= Format::max_values,
        "must have blocks of a multiple of ", Format::unit, " values, up to ", Format::max_values);
  check(format.bytes >= 4 && format.bytes <= 2 * format.values && format.header_bytes >= 0 &&
            format.header_bytes <= 64,
        "must have from 4 to ", 2 * format.values, " bytes in a block, and at most 64 in a header");
  check(format.group == Format::unit / 2 ||
            (format.group > 0 && format.group % Format::unit == 0 && format.values % format.group == 0),
        "must have groups of 16 values, or of a multiple of 32 that divides the block");
  check(format.is_writable(), "is not of fh::formats, so it must have integer codes and a plain float scale");
  check(format.codes.exists() && format.scale.exists(), "needs codes and a scale");
  check(format.offset.exists() || !format.group_offsets.exists(), "has group offsets, but no offset");

  require_each_bit_once(format);
}

/// Rows of bytes [N, bytes] give a matrix [N, row_length].
constexpr Type dequantize(const Type& rows, const Format& format, int64_t row_length) {
  require(format.divides(row_length), "dequantize: rows of ", row_length, " are not whole blocks of ",
          format.name, ", which has ", format.values, " values in each");
  require(rows.dtype == i8 && rows.rank() == 2 && rows.extent(0).is_static() && rows.extent(0) != 0 &&
              rows.extent(1) == format.row_bytes(row_length),
          "dequantize: rows of ", row_length, " values in ", format.name, " are i8[N, ",
          format.row_bytes(row_length), "] with a fixed N, but got ", rows);
  return {f32, {rows.extent(0), row_length}};
}

} // namespace rules
} // namespace fh
