#include "runtime/checkpoints/gguf_value.h"

#include "runtime/support/excerpt.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace fh::io {
namespace {

using Type = GgufValue::Type;

constexpr int max_array_nesting = 8;
constexpr size_t tag_bytes = 4;
constexpr size_t length_bytes = 8;

bool is_number(Type type) { return type != Type::string && type != Type::array; }

/// Calls `use` with a zero of the C++ type that stands for `type`.
auto with_number_type(Type type, auto use) {
  switch (type) {
  case Type::u8:
  case Type::boolean: return use(uint8_t{});
  case Type::i8: return use(int8_t{});
  case Type::u16: return use(uint16_t{});
  case Type::i16: return use(int16_t{});
  case Type::u32: return use(uint32_t{});
  case Type::i32: return use(int32_t{});
  case Type::f32: return use(float{});
  case Type::u64: return use(uint64_t{});
  case Type::i64: return use(int64_t{});
  case Type::f64: return use(double{});
  default: throw std::logic_error("a GGUF string or array was taken for a number");
  }
}

Type read_type(GgufCursor& cursor) {
  const auto tag = cursor.number<uint32_t>();
  if (tag > static_cast<uint32_t>(Type::f64))
    cursor.fail("has the unknown value type " + std::to_string(tag));
  return static_cast<Type>(tag);
}

void skip(GgufCursor& cursor, Type type, uint64_t count, int depth) {
  if (is_number(type)) {
    cursor.take(count, with_number_type(type, [](auto zero) { return sizeof zero; }));
    return;
  }
  if (type == Type::array && depth == max_array_nesting)
    cursor.fail("nests arrays too deeply: the limit is " + std::to_string(max_array_nesting));
  cursor.require_room(count, length_bytes);
  for (uint64_t i = 0; i < count; ++i) {
    if (type == Type::string) {
      cursor.string();
      continue;
    }
    const Type element = read_type(cursor);
    skip(cursor, element, cursor.number<uint64_t>(), depth + 1);
  }
}

double read_number(GgufCursor& cursor, Type type) {
  return with_number_type(type, [&]<typename Number>(Number) -> double { return cursor.number<Number>(); });
}

std::string read_text(GgufCursor& cursor, Type type) {
  if (type == Type::string) return std::string(cursor.string());
  if (type == Type::boolean) return cursor.number<uint8_t>() != 0 ? "true" : "false";
  return with_number_type(type, [&]<typename Number>(Number) {
    const auto value = cursor.number<Number>();
    std::array<char, 32> digits;
    if constexpr (std::is_floating_point_v<Number>)
      if (std::abs(value) < 0x1p63 && value == std::trunc(value))
        return std::to_string(static_cast<int64_t>(value));
    return std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  });
}

void append_number(std::string& out, Type type, double value) {
  with_number_type(type, [&]<typename Number>(Number) {
    using Limits = std::numeric_limits<Number>;
    if (Limits::is_integer &&
        !(value == std::trunc(value) && value >= static_cast<double>(Limits::lowest()) &&
          value < std::ldexp(1, Limits::digits)))
      throw std::runtime_error("the number " + std::to_string(value) + " does not fit its type in GGUF");
    append_gguf_number(out, static_cast<Number>(value));
  });
}

std::string tag(Type type) {
  std::string out;
  append_gguf_number(out, static_cast<uint32_t>(type));
  return out;
}

std::string array_head(Type element, uint64_t size) {
  std::string out = tag(Type::array) + tag(element);
  append_gguf_number(out, size);
  return out;
}

} // namespace

void GgufCursor::fail(const std::string& problem) const {
  throw std::runtime_error(name_ + " is damaged: " + place_ + " " + problem);
}

void GgufCursor::require_room(uint64_t count, uint64_t size) const {
  if (count <= rest_.size() / size) return;
  throw std::runtime_error(name_ + " is truncated or damaged: " + place_ + " needs " + std::to_string(count) +
                           (size == 1 ? "" : " times " + std::to_string(size)) + " more bytes, but only " +
                           std::to_string(rest_.size()) + " are left");
}

std::string_view GgufCursor::take(uint64_t count, uint64_t size) {
  require_room(count, size);
  const std::string_view taken = rest_.substr(0, count * size);
  rest_.remove_prefix(taken.size());
  return taken;
}

GgufValue GgufValue::read(GgufCursor& cursor) {
  const std::string_view start = cursor.rest();
  skip(cursor, read_type(cursor), 1, 0);
  return GgufValue(start.substr(0, start.size() - cursor.rest().size()));
}

GgufValue GgufValue::owning(std::string encoded) {
  const auto storage = std::make_shared<const std::string>(std::move(encoded));
  GgufValue value(*storage);
  value.storage_ = storage;
  return value;
}

GgufValue GgufValue::of_number(Type type, double value) {
  std::string out = tag(type);
  append_number(out, type, value);
  return owning(std::move(out));
}

GgufValue GgufValue::of_string(std::string_view value) {
  std::string out = tag(Type::string);
  append_gguf_string(out, value);
  return owning(std::move(out));
}

GgufValue GgufValue::of_numbers(Type type, const std::vector<double>& values) {
  std::string out = array_head(type, values.size());
  for (const double value : values) append_number(out, type, value);
  return owning(std::move(out));
}

GgufValue GgufValue::of_strings(const std::vector<std::string_view>& values) {
  std::string out = array_head(Type::string, values.size());
  for (const std::string_view value : values) append_gguf_string(out, value);
  return owning(std::move(out));
}

Type GgufValue::type() const { return static_cast<Type>(encoded_[0]); }

Type GgufValue::element_type() const { return static_cast<Type>(encoded_[is_array() ? tag_bytes : 0]); }

uint64_t GgufValue::size() const {
  return is_array() ? GgufCursor(encoded_.substr(2 * tag_bytes), "").number<uint64_t>() : 1;
}

GgufCursor GgufValue::elements() const {
  return {encoded_.substr(is_array() ? (2 * tag_bytes) + length_bytes : tag_bytes), ""};
}

std::optional<double> GgufValue::number() const {
  GgufCursor cursor = elements();
  return is_number(type()) ? std::optional(read_number(cursor, type())) : std::nullopt;
}

std::optional<std::string_view> GgufValue::string() const {
  return type() == Type::string ? std::optional(elements().string()) : std::nullopt;
}

std::optional<std::vector<double>> GgufValue::numbers() const {
  if (!is_array() || !is_number(element_type())) return std::nullopt;
  GgufCursor cursor = elements();
  std::vector<double> values(size());
  for (double& value : values) value = read_number(cursor, element_type());
  return values;
}

std::optional<std::vector<std::string_view>> GgufValue::strings() const {
  if (!is_array() || element_type() != Type::string) return std::nullopt;
  GgufCursor cursor = elements();
  std::vector<std::string_view> values(size());
  for (std::string_view& value : values) value = cursor.string();
  return values;
}

std::vector<std::string> GgufValue::texts() const {
  GgufCursor cursor = elements();
  std::vector<std::string> values(element_type() == Type::array ? 0 : size());
  for (std::string& value : values) value = read_text(cursor, element_type());
  return values;
}

GgufMetadata read_gguf_metadata(GgufCursor& cursor, uint64_t count) {
  constexpr uint64_t max_key_bytes = 65'535; // the format's own limit
  cursor.enter("its list of keys");
  cursor.require_room(count, length_bytes + tag_bytes + 1);
  GgufMetadata metadata;
  for (uint64_t i = 0; i < count; ++i) {
    cursor.enter("key number " + std::to_string(i + 1));
    const std::string_view key = cursor.string();
    if (key.empty() || key.size() > max_key_bytes)
      cursor.fail("has " + std::to_string(key.size()) + " bytes, outside 1.." +
                  std::to_string(max_key_bytes));
    cursor.enter("the key " + excerpt(key));
    if (!metadata.emplace(key, GgufValue::read(cursor)).second) cursor.fail("is given twice");
  }
  return metadata;
}

void append_gguf_string(std::string& out, std::string_view value) {
  append_gguf_number<uint64_t>(out, value.size());
  out += value;
}

} // namespace fh::io
