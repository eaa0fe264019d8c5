#include "compiler/toolchain/depfile.h"

#include <algorithm>
#include <set>
#include <stdexcept>

namespace fhc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view special_to_make = " \t#:";

/// A colon stays bare, as compilers leave it, since CMake 3.25 would take the backslash for part of the name.
std::string escaped_for_make(const fs::path& path) {
  std::string word;
  for (const char letter : path.native()) {
    if (letter == '\n')
      throw std::runtime_error("a depfile cannot name '" + path.string() + "', which has a line break");
    if (letter == '$') word += '$';
    if (letter == ' ' || letter == '\t' || letter == '#') word += '\\';
    word += letter;
  }
  return word;
}

/// Resolves ".." through the file system. Ninja and CMake would cancel it against the folder before it, which
/// is wrong if that folder is a symbolic link.
fs::path without_detours(const fs::path& path) {
  const fs::path whole = fs::absolute(path);
  if (std::ranges::find(whole, fs::path("..")) == whole.end()) return whole.lexically_normal();
  return fs::weakly_canonical(whole.parent_path()) / whole.filename();
}

} // namespace

std::vector<fs::path> parse_depfile(std::string_view text) {
  std::vector<fs::path> inputs;
  std::string word;
  const auto end_word = [&] {
    if (!word.empty()) inputs.emplace_back(word);
    word.clear();
  };
  for (size_t i = text.find(": ") + 1; i < text.size() && text[i] != '\n'; ++i) {
    const char letter = text[i];
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (letter == '\\' && next == '\n') {
      end_word();
      ++i;
    } else if ((letter == '\\' && special_to_make.find(next) != std::string_view::npos) ||
               (letter == '$' && next == '$')) {
      word += text[++i];
    } else if (letter == ' ') {
      end_word();
    } else {
      word += letter;
    }
  }
  end_word();
  return inputs;
}

std::string format_depfile(const fs::path& target, const std::vector<fs::path>& inputs) {
  std::set<fs::path> distinct;
  for (const fs::path& input : inputs) distinct.insert(without_detours(input));
  std::string rule = escaped_for_make(target) + ":";
  for (const fs::path& input : distinct) rule += " \\\n  " + escaped_for_make(input);
  return rule + "\n";
}

} // namespace fhc
