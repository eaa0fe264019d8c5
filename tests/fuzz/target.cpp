#include "tests/fuzz/target.h"

#include "tests/support/files.h"

#include <cstdio>
#include <cstdlib>

namespace fh::fuzz {

std::vector<std::string_view> parts_of(std::string_view input, size_t count) {
  std::vector<std::string_view> parts;
  while (parts.size() + 1 < count) {
    const size_t end = input.find(separator);
    parts.push_back(input.substr(0, end));
    input = end == std::string_view::npos ? "" : input.substr(end + separator.size());
  }
  parts.push_back(input);
  return parts;
}

std::filesystem::path scratch_file(std::string_view name, std::string_view contents) {
  static const test::TemporaryDirectory folder;
  return folder.write(name, contents);
}

void check(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "it is not true that %s\n", promise);
  std::abort();
}

} // namespace fh::fuzz
