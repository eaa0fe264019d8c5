// The values of a GGUF file's metadata: numbers, strings, and arrays of either.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fh::io {

/// Takes things from the front of a file's bytes, and never reads past their end.
class GgufCursor {
public:
  /// `name` is for messages.
  GgufCursor(std::string_view bytes, std::string name) : rest_(bytes), name_(std::move(name)) {}

  std::string_view rest() const { return rest_; }
  /// Names the part of the file that is read next, for error messages.
  void enter(std::string place) { place_ = std::move(place); }
  [[noreturn]] void fail(const std::string& problem) const;
  /// Throws unless the rest has room for `count` things of `size` bytes.
  void require_room(uint64_t count, uint64_t size) const;

  std::string_view take(uint64_t count, uint64_t size = 1);
  std::string_view string() { return take(number<uint64_t>()); }
  template <typename Number>
  Number number() {
    Number value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

private:
  std::string_view rest_;
  std::string name_;
  std::string place_ = "its header";
};

/// A value is kept in the encoding that it has in a file. One that was read from a file points into that
/// file's mapping, and must not outlive it.
class GgufValue {
public:
  enum class Type : uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

  static GgufValue read(GgufCursor& cursor);
  /// Throws if `type` cannot hold the value.
  static GgufValue of_number(Type type, double value);
  static GgufValue of_string(std::string_view value);
  static GgufValue of_numbers(Type type, const std::vector<double>& values);
  static GgufValue of_strings(const std::vector<std::string_view>& values);

  Type type() const;
  /// The type of an array's elements, or else that of the value itself.
  Type element_type() const;
  bool is_array() const { return type() == Type::array; }
  /// The length of an array, or 1 for any other value.
  uint64_t size() const;

  /// Each is empty for a value of another kind. A bool counts as a number.
  std::optional<double> number() const;
  std::optional<std::string_view> string() const;
  std::optional<std::vector<double>> numbers() const;
  std::optional<std::vector<std::string_view>> strings() const;
  /// Each element, or the value alone, as settings.h spells it.
  std::vector<std::string> texts() const;

  /// What follows the key in a file: the type, and then the value.
  std::string_view encoded() const { return encoded_; }

private:
  explicit GgufValue(std::string_view encoded) : encoded_(encoded) {}
  static GgufValue owning(std::string encoded);
  GgufCursor elements() const;

  std::shared_ptr<const std::string> storage_;
  std::string_view encoded_;
};

using GgufMetadata = std::map<std::string, GgufValue, std::less<>>;

/// Reads `count` keys, each with its value.
GgufMetadata read_gguf_metadata(GgufCursor& cursor, uint64_t count);

/// These two write what GgufCursor::number and GgufCursor::string read.
template <typename Number>
void append_gguf_number(std::string& out, Number value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}
void append_gguf_string(std::string& out, std::string_view value);

} // namespace fh::io
