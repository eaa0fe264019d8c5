#include "runtime/support/text_file.h"

#include "runtime/support/descriptor.h"

#include <array>
#include <fcntl.h>
#include <iconv.h>
#include <memory>
#include <optional>

namespace fh::io {
namespace {

/// Gives nothing if the bytes are not in that encoding. With a `replacement`, that stands for each bad byte.
std::optional<std::string> convert_to_utf8(std::string_view bytes, const char* encoding,
                                           std::string_view replacement = {}) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw std::runtime_error(std::string("this system's iconv cannot read ") + encoding);
  const std::unique_ptr<void, decltype(&iconv_close)> closer(converter, iconv_close);

  std::string text;
  text.reserve(bytes.size());
  std::array<char, 1 << 16> block;
  char* input = const_cast<char*>(bytes.data());
  for (size_t left = bytes.size(); left > 0;) {
    char* output = block.data();
    size_t room = block.size();
    const bool is_stuck = iconv(converter, &input, &left, &output, &room) == SIZE_MAX && errno != E2BIG;
    text.append(block.data(), output);
    if (!is_stuck) continue;
    if (replacement.empty()) return std::nullopt;
    text += replacement;
    ++input, --left;
  }
  return text;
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
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return std::string(bytes);
  std::optional<std::string> text = convert_to_utf8(bytes, "UTF-16");
  if (!text) throw std::runtime_error(std::string(name) + " is not valid UTF-16");
  return std::move(*text);
}

// A statistical detector cannot serve here: uchardet takes "café" in UTF-8 for Windows-1250.
std::string as_utf8(std::string_view text) {
  std::optional<std::string> valid = convert_to_utf8(text, "UTF-8");
  return valid ? std::move(*valid) : convert_to_utf8(text, "WINDOWS-1252", "\uFFFD").value_or("");
}

} // namespace fh::io
