#include "runtime/support/text_file.h"

#include "runtime/support/descriptor.h"

#include <array>
#include <bit>
#include <fcntl.h>

namespace fh::io {
namespace {

constexpr size_t max_file_bytes = size_t{1} << 30;

void append_utf8(std::string& text, char32_t code) {
  constexpr std::array<char32_t, 4> lead{0x00, 0xC0, 0xE0, 0xF0};
  const int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(lead[following] | code >> (6 * following));
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian, std::string_view name) {
  const auto broken = [&] { return std::runtime_error(std::string(name) + " is not valid UTF-16"); };
  size_t at = 0;
  const auto next_unit = [&]() -> char32_t {
    if (at + 2 > bytes.size()) throw broken();
    const auto first = static_cast<unsigned char>(bytes[at++]);
    const auto second = static_cast<unsigned char>(bytes[at++]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };

  std::string text;
  while (at < bytes.size()) {
    char32_t code = next_unit();
    if (code >= 0xD800 && code < 0xE000) {
      const char32_t low = next_unit();
      if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) throw broken();
      code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    append_utf8(text, code);
  }
  return text;
}

bool is_utf8(std::string_view text) {
  int awaited = 0;
  for (const char c : text) {
    const int ones = std::countl_one(static_cast<unsigned char>(c));
    if ((ones == 1) != (awaited > 0) || ones > 4) return false;
    awaited = ones == 1 ? awaited - 1 : std::max(ones - 1, 0);
  }
  return awaited == 0;
}

} // namespace

std::string read_file(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw_file_error("read", path);
  const auto too_large = [&] { return std::runtime_error(path.string() + " is over the limit of 1 GiB"); };

  std::string contents;
  std::error_code has_no_size;
  if (const uintmax_t size = std::filesystem::file_size(path, has_no_size); !has_no_size) {
    if (size > max_file_bytes) throw too_large();
    contents.reserve(size);
  }
  std::array<char, 1 << 16> block;
  while (const ssize_t count = read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_file_error("read", path);
    if (contents.size() + count > max_file_bytes) throw too_large();
    contents.append(block.data(), count);
  }
  return contents;
}

std::string decode_text(std::string_view bytes, std::string_view name) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return std::string(bytes.substr(3));
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), false, name);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), true, name);
  return std::string(bytes);
}

std::string as_utf8(std::string text) {
  if (is_utf8(text)) return text;
  // Where Windows-1252 differs from Latin-1.
  constexpr std::u16string_view from_0x80 = u"€\uFFFD‚ƒ„…†‡ˆ‰Š‹Œ\uFFFDŽ\uFFFD\uFFFD‘’“”•–—˜™š›œ\uFFFDžŸ";
  static_assert(from_0x80.size() == 32);
  std::string converted;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    append_utf8(converted, byte >= 0x80 && byte < 0xA0 ? from_0x80[byte - 0x80] : byte);
  }
  return converted;
}

} // namespace fh::io
