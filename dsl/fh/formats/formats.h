// The formats that checkpoints use: those of GGUF files, INT8 and FP8.
#pragma once

#include "fh/formats/format.h"
#include "fh/formats/grids.h"

#include <charconv>

namespace fh::formats {
namespace detail {

/// Lays out `count` integers of `width` bits from byte `at` on, in runs of `run` bytes. A run holds its first
/// integers in the lowest bits of each byte, the next ones in the bits above those, and so on.
constexpr Bits layered(int64_t at, int64_t width, int64_t run, int64_t count, int64_t shift = 0) {
  const int64_t layers = 8 / width;
  return {8 * at, width, {{run, 8}, {layers, width}, {count / (run * layers), 8 * run}}, shift};
}

/// Lays out `count` integers of `width` bits from byte `at` on, one after another.
constexpr Bits dense(int64_t at, int64_t width, int64_t count, int64_t shift = 0) {
  return {8 * at, width, {{count, width}}, shift};
}

/// Lays out eight integers of 6 bits. The last four have their low bits at `low`, and the rest atop the first
/// four.
constexpr Field six_bits(int64_t at, int64_t low) {
  return {{{8 * at, 6, {{4, 8}}}, {low, 4, {{4, 8}}, 0, 4}, {(8 * at) + 6, 2, {{4, 8}}, 4, 4}}};
}

constexpr Field non_linear(const Bits& bits) {
  return {.parts = {bits},
          .table = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};
}

constexpr Real minus_f16(int64_t at) { return {at, f16, true}; }

} // namespace detail

using detail::dense;
using detail::layered;

constexpr Format q4_0() { return {"q4_0", 32, 18, {{layered(2, 4, 16, 32)}, 8}, {0}}; }
constexpr Format q4_1() { return {"q4_1", 32, 20, {{layered(4, 4, 16, 32)}}, {0}, {2}}; }
constexpr Format q5_0() { return {"q5_0", 32, 22, {{layered(6, 4, 16, 32), dense(2, 1, 32, 4)}, 16}, {0}}; }
constexpr Format q5_1() { return {"q5_1", 32, 24, {{layered(8, 4, 16, 32), dense(4, 1, 32, 4)}}, {0}, {2}}; }
constexpr Format q8_0() { return {"q8_0", 32, 34, {.parts = {dense(2, 8, 32)}, .is_signed = true}, {0}}; }
constexpr Format iq4_nl() { return {"iq4_nl", 32, 18, detail::non_linear(layered(2, 4, 16, 32)), {0}}; }

constexpr Format q2_k() {
  return {.name = "q2_k",
          .values = 256,
          .bytes = 84,
          .codes = {{layered(16, 2, 32, 256)}},
          .scale = {80},
          .offset = detail::minus_f16(82),
          .group = 16,
          .group_scales = {{{0, 4, {{16, 8}}}}},
          .group_offsets = {{{4, 4, {{16, 8}}}}}};
}

constexpr Format q3_k() {
  return {.name = "q3_k",
          .values = 256,
          .bytes = 110,
          .codes = {{layered(32, 2, 32, 256), layered(0, 1, 32, 256, 2)}, 4},
          .scale = {108},
          .group = 16,
          .group_scales = {{layered(96, 4, 8, 16), layered(104, 2, 4, 16, 4)}, 32}};
}

constexpr Format q4_k() {
  return {.name = "q4_k",
          .values = 256,
          .bytes = 144,
          .codes = {{layered(16, 4, 32, 256)}},
          .scale = {0},
          .offset = detail::minus_f16(2),
          .group_scales = detail::six_bits(4, 96),
          .group_offsets = detail::six_bits(8, 100)};
}

constexpr Format q5_k() {
  Format format = q4_k();
  format.name = "q5_k";
  format.bytes = 176;
  format.codes = {{layered(48, 4, 32, 256), layered(16, 1, 32, 256, 4)}};
  return format;
}

constexpr Format q6_k() {
  return {.name = "q6_k",
          .values = 256,
          .bytes = 210,
          .codes = {{layered(0, 4, 64, 256), layered(128, 2, 32, 256, 4)}, 32},
          .scale = {208},
          .group = 16,
          .group_scales = {.parts = {dense(192, 8, 16)}, .is_signed = true}};
}

constexpr Format iq4_xs() {
  return {.name = "iq4_xs",
          .values = 256,
          .bytes = 136,
          .codes = detail::non_linear(layered(8, 4, 16, 256)),
          .scale = {0},
          .group_scales = {{dense(4, 4, 8), dense(2, 2, 8, 4)}, 32}};
}

/// The microscaling format of the Open Compute Project. Its table holds twice the values of a 4-bit float.
constexpr Format mxfp4() {
  const List<int64_t> doubled = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return {"mxfp4", 32, 17, {.parts = {layered(1, 4, 16, 32)}, .table = doubled}, {0, i8}};
}

namespace detail {

/// The IQ types below 4 bits have blocks of 256 values that begin with an f16, and odd group scales.
constexpr Format on_grid(const Text& name, int64_t bytes, const Grid& grid, const Field& codes,
                         const Bits& group_scales, int64_t scale_exponent) {
  return {.name = name,
          .values = 256,
          .bytes = bytes,
          .codes = codes,
          .scale = {0},
          .group = 256 / group_scales.count(),
          .group_scales = {.parts = {group_scales}, .is_odd = true},
          .scale_exponent = scale_exponent,
          .grid = grid};
}

/// `signs` lays out one bit for each code.
constexpr Field signed_magnitudes(List<int64_t> table, Bits signs) {
  while (table.size() < 8) table.push_back(0);
  for (size_t level = 0; level < 8; ++level) table.push_back(-table[level]);
  signs.shift = Grid::sign_bit;
  return {.parts = {signs}, .table = table};
}

/// The points are -1, 0 or 1, and a whole run moves by 1/8 either way. The table counts in eighths.
constexpr Field shifted_trits() { return {.table = {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7, 0, 0, 0, 0, 0}}; }

} // namespace detail

constexpr Format iq1_s() {
  const Field indices = {{dense(2, 8, 32), {272, 3, {{4, 3}, {8, 16}}, 8}, {287, 1, {{4, 0}, {8, 16}}, 11}}};
  return detail::on_grid("iq1_s", 50, {8, grids::iq1_s, indices}, detail::shifted_trits(),
                         {284, 3, {{8, 16}}}, -3);
}

constexpr Format iq1_m() {
  const Field indices = {{dense(0, 8, 32), dense(32, 4, 32, 8)}};
  Format format = detail::on_grid("iq1_m", 56, {8, grids::iq1_s, indices}, detail::shifted_trits(),
                                  {384, 3, {{4, 3}, {4, 16}}}, -3);
  format.scale = {.at = 48, .is_scattered = true};
  return format;
}

constexpr Format iq2_xxs() {
  const Field indices = {{{16, 8, {{4, 8}, {8, 64}}}}};
  const Field codes = detail::signed_magnitudes({8, 25, 43}, {48, 1, {{8, 1}, {4, 7}, {8, 64}}});
  return detail::on_grid("iq2_xxs", 66, {8, grids::iq2_xxs, indices, true}, codes, {76, 4, {{8, 64}}}, -3);
}

constexpr Format iq2_xs() {
  const Field indices = {{{16, 9, {{32, 16}}}}};
  const Field codes = detail::signed_magnitudes({8, 25, 43}, {25, 1, {{8, 1}, {32, 16}}});
  return detail::on_grid("iq2_xs", 74, {8, grids::iq2_xs, indices, true}, codes, dense(66, 4, 16), -3);
}

constexpr Format iq2_s() {
  const Field indices = {{dense(2, 8, 32), dense(66, 2, 32, 8)}};
  const Field codes = detail::signed_magnitudes({8, 25, 43}, dense(34, 1, 256));
  return detail::on_grid("iq2_s", 82, {8, grids::iq2_s, indices}, codes, dense(74, 4, 16), -3);
}

constexpr Format iq3_xxs() {
  const Field indices = {{dense(2, 8, 64)}};
  const Field codes =
      detail::signed_magnitudes({4, 12, 20, 28, 36, 44, 52, 62}, {528, 1, {{8, 1}, {4, 7}, {8, 32}}});
  return detail::on_grid("iq3_xxs", 98, {4, grids::iq3_xxs, indices, true}, codes, {556, 4, {{8, 32}}}, -2);
}

constexpr Format iq3_s() {
  const Field indices = {{dense(2, 8, 64), dense(66, 1, 64, 8)}};
  const Field codes = detail::signed_magnitudes({1, 3, 5, 7, 9, 11, 13, 15}, dense(74, 1, 256));
  return detail::on_grid("iq3_s", 110, {4, grids::iq3_s, indices}, codes, dense(106, 4, 8), 0);
}

/// Each row has its own copy of the scale that a checkpoint gives to a tile of 128 x 128 values.
constexpr Format fp8() { return {"fp8", 128, 132, {.parts = {dense(4, 8, 128)}, .is_e4m3 = true}, {0, f32}}; }

struct Int8 {
  bool is_asymmetric = false;
  bool is_per_tensor = false;
};

/// A row is an f32 scale, an f32 offset of -scale * zero point if it is asymmetric, and then a byte for each
/// value.
constexpr Format int8(Int8 kind = {}) {
  return {.name = text("int8", kind.is_per_tensor ? "_tensor" : "", kind.is_asymmetric ? "_asymmetric" : ""),
          .bytes = 32,
          .codes = {.parts = {dense(0, 8, 32)}, .is_signed = true},
          .scale = {0, f32},
          .offset = {kind.is_asymmetric ? 4 : -1, f32},
          .header_bytes = kind.is_asymmetric ? 8 : 4,
          .is_per_tensor = kind.is_per_tensor};
}

/// Lists the formats that weights can be quantized to.
inline const List<Format>& writable() {
  static const List<Format> formats = {q4_0(),
                                       q4_1(),
                                       q5_0(),
                                       q5_1(),
                                       q8_0(),
                                       q2_k(),
                                       q3_k(),
                                       q4_k(),
                                       q5_k(),
                                       q6_k(),
                                       iq4_nl(),
                                       iq4_xs(),
                                       int8(),
                                       int8({true}),
                                       int8({false, true}),
                                       int8({true, true})};
  return formats;
}

/// Lists those, and the formats that are only read.
inline const List<Format>& all() {
  static const List<Format> formats =
      joined(writable(), List<Format>{mxfp4(), iq1_s(), iq1_m(), iq2_xxs(), iq2_xs(), iq2_s(), iq3_xxs(),
                                      iq3_s(), fp8()});
  return formats;
}

/// Returns null if no format has this name.
inline const Format* named(std::string_view name, const List<Format>& among = all()) {
  const Format* found = std::ranges::find(among, Text(name), &Format::name);
  return found != among.end() ? found : nullptr;
}

/// If rows are not whole blocks of `wanted`, this finds a format that fits them and is at least as exact.
inline std::optional<Format> fitting(const Format& wanted, int64_t row_length) {
  if (wanted.divides(row_length)) return wanted;
  if (row_length <= 0 || row_length % Format::unit != 0) return std::nullopt;
  const int64_t bits = wanted.codes.width();
  if (bits <= 3 || !wanted.codes.table.empty()) return iq4_nl();
  if (bits <= 5) return bits == 4 ? q5_0() : q5_1();
  return q8_0();
}

namespace detail {

/// Hands each number of a description to `visit`, which may change it.
template <typename Visit>
void for_each_number(Format& format, Visit visit) {
  const auto numbers = [&](auto&... each) {
    ((each = static_cast<std::remove_reference_t<decltype(each)>>(visit(static_cast<int64_t>(each)))), ...);
  };
  const auto items = [&](auto& list, const auto& visit_item) {
    const int64_t count = visit(std::ssize(list));
    require(count >= 0 && count <= Format::max_values, "a format's description is damaged");
    while (std::ssize(list) < count) list.push_back({});
    for (auto& item : list) visit_item(item);
  };
  numbers(format.values, format.bytes, format.group, format.header_bytes, format.is_per_tensor);
  for (Real* real : {&format.scale, &format.offset}) numbers(real->at, real->dtype, real->is_negated);
  for (Field* field : {&format.codes, &format.group_scales, &format.group_offsets}) {
    numbers(field->zero, field->is_signed);
    items(field->table, numbers);
    items(field->parts, [&](Bits& part) {
      numbers(part.at, part.width, part.shift, part.first);
      items(part.repeats, [&](Bits::Repeat& repeat) { numbers(repeat.count, repeat.stride); });
    });
  }
}

} // namespace detail

/// Tells whether the format is one of those above.
inline bool is_known(const Format& format) {
  const Format* known = named(format.name.view());
  return known != nullptr && *known == format;
}

/// Serialises a format for the compiler and the runtime. The text is its name, followed by its numbers unless
/// it is one of the formats above.
inline Text spell(Format format) {
  Text out = format.name;
  if (!is_known(format))
    detail::for_each_number(format, [&](int64_t number) { return out << ' ' << number, number; });
  return out;
}

inline Format parse(std::string_view spelling) {
  if (const Format* known = named(spelling)) return *known;
  Format format{spelling.substr(0, spelling.find(' '))};
  const char* const end = spelling.data() + spelling.size();
  const char* at = spelling.data() + format.name.view().size();
  detail::for_each_number(format, [&](int64_t number) {
    require(at != end, "there is no format '", spelling, "'");
    at = std::from_chars(at + 1, end, number).ptr;
    return number;
  });
  rules::require_valid(format);
  return format;
}

} // namespace fh::formats
