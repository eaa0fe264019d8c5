#include "runtime/cli/text_input.h"

#include "runtime/support/text_file.h"
#include "runtime/text/unicode.h"

#include <istream>
#include <iterator>

namespace fh::host {

std::string read_text_input(const Invocation& invocation, const std::filesystem::path& file) {
  const bool is_piped = file == "-";
  const std::string name = is_piped ? "stdin" : file.string();
  const std::string bytes =
      is_piped ? std::string(std::istreambuf_iterator(invocation.console.in), {}) : io::read_file(name);
  std::string text = language::replace_all(io::decode_text(bytes, name), "\r\n", "\n");
  language::require_utf8(text, name);
  return text;
}

} // namespace fh::host
