#include "runtime/cli/text_input.h"

#include "runtime/support/text_file.h"
#include "runtime/text/unicode.h"

#include <cstdio>
#include <istream>
#include <vector>

namespace fh::host {

std::string read_stdin(std::istream& in, size_t limit) {
  std::string bytes;
  std::vector<char> block(size_t{1} << 16);
  while (in.read(block.data(), std::ssize(block)).gcount() > 0) {
    const auto count = static_cast<size_t>(in.gcount());
    if (bytes.size() + count > limit) throw std::runtime_error("stdin is over the limit of 1 GiB");
    bytes.append(block.data(), count);
  }
  return bytes;
}

std::optional<std::string> read_stdin_line(std::istream& in, size_t limit) {
  std::string line;
  // `get` would flush the tied output for every byte; the sentry does it once.
  if (const std::istream::sentry ready(in, /*noskipws=*/true); !ready) return std::nullopt;
  for (int letter = 0; (letter = in.rdbuf()->sbumpc()) != EOF; line += static_cast<char>(letter)) {
    if (letter == '\n') return line;
    if (line.size() == limit) throw std::runtime_error("a line of stdin is over the limit of 1 GiB");
  }
  in.setstate(std::ios::eofbit);
  if (line.empty()) return std::nullopt;
  return line;
}

std::string read_text_input(const Invocation& invocation, const std::filesystem::path& file) {
  const bool is_piped = file == "-";
  const std::string name = is_piped ? "stdin" : file.string();
  const std::string bytes = is_piped ? read_stdin(invocation.console.in) : io::read_file(name);
  std::string text = language::replace_all(io::decode_text(bytes, name), "\r\n", "\n");
  language::require_utf8(text, name);
  return text;
}

} // namespace fh::host
