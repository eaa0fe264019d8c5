#include "runtime/diagnostics/statistics.h"

#include "runtime/support/halves.h"
#include "runtime/support/reals.h"

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <stdexcept>

namespace fh::io {
namespace {

struct PlainType {
  size_t bytes;
  void (*widen)(Bytes elements, double* values);
};

template <class Stored, auto value_of = std::identity()>
constexpr PlainType stored_as{sizeof(Stored), [](Bytes elements, double* values) {
                                for (size_t i = 0; i < elements.size() / sizeof(Stored); ++i) {
                                  Stored element;
                                  std::memcpy(&element, &elements[i * sizeof element], sizeof element);
                                  values[i] = value_of(element);
                                }
                              }};

/// An e5m2 float is the top byte of an f16.
float from_e5m2(uint32_t bits) { return from_f16(bits << 8); }

double from_e8m0(int bits) { return bits == 0xFF ? NAN : std::ldexp(1.0, bits - 127); }

const PlainType* find_plain(std::string_view type) {
  static const std::map<std::string_view, PlainType> types{
      {"f64", stored_as<double>},
      {"f32", stored_as<float>},
      {"bf16", stored_as<uint16_t, from_bf16>},
      {"f16", stored_as<uint16_t, from_f16>},
      {"f8_e5m2", stored_as<uint8_t, from_e5m2>},
      {"f8_e4m3", stored_as<uint8_t, from_e4m3>},
      {"f8_e8m0", stored_as<uint8_t, from_e8m0>},
      {"bool", stored_as<uint8_t>},
      {"i8", stored_as<int8_t>},
      {"u8", stored_as<uint8_t>},
      {"i16", stored_as<int16_t>},
      {"u16", stored_as<uint16_t>},
      {"i32", stored_as<int32_t>},
      {"u32", stored_as<uint32_t>},
      {"i64", stored_as<int64_t>},
      {"u64", stored_as<uint64_t>},
  };
  const auto found = types.find(type);
  return found == types.end() ? nullptr : &found->second;
}

const PlainType& require_plain(std::string_view type) {
  if (const PlainType* plain = find_plain(type)) return *plain;
  throw std::runtime_error("cannot read elements of the type " + printable(type));
}

/// Gives the length in bytes of the text's first character, or 0 if that is not printable.
size_t printable_length(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<uint8_t>(text[i]); };
  const size_t length = std::countl_one(byte(0));
  if (length == 0) return byte(0) >= ' ' && byte(0) != 0x7F ? 1 : 0;
  if (length == 1 || length > std::min<size_t>(4, text.size())) return 0;
  uint32_t code = byte(0) & 0x7F >> length;
  for (size_t i = 1; i < length; ++i) {
    if (std::countl_one(byte(i)) != 1) return 0;
    code = code << 6 | (byte(i) & 0x3F);
  }
  constexpr std::array<uint32_t, 3> first_of_length{0xA0, 0x800, 0x10000};
  const bool reorders_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  return code >= first_of_length[length - 2] && is_character && !reorders_text ? length : 0;
}

/// The share is never rounded up to 100%, so that figure means that no element is zero.
std::string share_text(const Statistics& statistics) {
  const double percent = 100 * statistics.non_zero_share();
  return percent > 99.9 && percent < 100 ? ">99.9%" : rounded_text(percent, 3) + "%";
}

using Cells = std::array<std::string, 10>;

Cells cells_of(const StatisticsRow& row) {
  const Statistics of = row.statistics.value_or(Statistics());
  const auto finite = [&](double value) { return of.finite_count() > 0 ? rounded_text(value, 4) : "-"; };
  const auto counted = [&](int64_t count) { return row.statistics ? std::to_string(count) : "-"; };
  return {
      printable(row.name),    printable(row.type), shape_text(row.shape), of.count > 0 ? share_text(of) : "-",
      finite(of.min),         finite(of.max),      finite(of.mean()),     counted(of.nans),
      counted(of.infinities), printable(row.note)};
}

size_t character_count(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

} // namespace

std::string_view verdict_text(Verdict verdict) {
  constexpr std::array<std::string_view, 4> texts{"", "all zero", "infinite", "NaN"};
  return texts.at(static_cast<size_t>(verdict));
}

Verdict Statistics::verdict() const {
  if (nans > 0) return Verdict::nan;
  if (infinities > 0) return Verdict::infinite;
  return count > 0 && non_zeros == 0 ? Verdict::all_zero : Verdict::ordinary;
}

void Statistics::add(std::span<const double> values) {
  Statistics part{.count = std::ssize(values)};
  for (const double value : values) {
    part.non_zeros += value != 0 ? 1 : 0;
    if (!std::isfinite(value)) [[unlikely]] {
      ++(std::isnan(value) ? part.nans : part.infinities);
      continue;
    }
    part.min = std::min(part.min, value);
    part.max = std::max(part.max, value);
    part.sum += value;
  }
  *this += part;
}

Statistics& Statistics::operator+=(const Statistics& other) {
  count += other.count;
  non_zeros += other.non_zeros;
  nans += other.nans;
  infinities += other.infinities;
  min = std::min(min, other.min);
  max = std::max(max, other.max);
  sum += other.sum;
  return *this;
}

size_t plain_element_bytes(std::string_view type) {
  const PlainType* plain = find_plain(type);
  return plain != nullptr ? plain->bytes : 0;
}

std::vector<double> plain_values(Bytes elements, std::string_view type) {
  const PlainType& plain = require_plain(type);
  std::vector<double> values(elements.size() / plain.bytes);
  plain.widen(elements, values.data());
  return values;
}

Statistics statistics_of(const TensorView& tensor) {
  const PlainType& plain = require_plain(tensor.type);
  Statistics statistics;
  std::array<double, 1024> values;
  for (Bytes rest = tensor.bytes; rest.size() >= plain.bytes;) {
    const size_t count = std::min(values.size(), rest.size() / plain.bytes);
    plain.widen(rest.first(count * plain.bytes), values.data());
    statistics.add({values.data(), count});
    rest = rest.subspan(count * plain.bytes);
  }
  return statistics;
}

std::string statistics_table(std::span<const StatisticsRow> rows, std::string_view subject) {
  std::vector<Cells> lines{
      {std::string(subject), "type", "shape", "non-zero", "min", "max", "mean", "NaN", "inf", "note"}};
  for (const StatisticsRow& row : rows) lines.push_back(cells_of(row));

  constexpr size_t max_width = 80; // one endless name should not widen every line
  constexpr size_t first_number = 3, note = 9;
  std::array<size_t, note + 1> widths{};
  for (const Cells& cells : lines)
    for (size_t i = 0; i < cells.size(); ++i)
      if (const size_t width = character_count(cells[i]); width <= max_width)
        widths[i] = std::max(widths[i], width);

  std::string table;
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < note; ++i) {
      const std::string padding(widths[i] - std::min(widths[i], character_count(cells[i])), ' ');
      table += (i < first_number ? cells[i] + padding : padding + cells[i]) + "  ";
    }
    table.erase(table.size() - (cells[note].empty() ? 2 : 0)).append(cells[note]).append("\n");
  }
  return table;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    constexpr std::string_view digits = "0123456789abcdef";
    if (length == 0)
      shown += {'\\', 'x', digits[text[0] >> 4 & 0xF], digits[text[0] & 0xF]};
    else
      shown += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

} // namespace fh::io
