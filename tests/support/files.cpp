#include "tests/support/files.h"

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>

namespace fh::test {
namespace fs = std::filesystem;
namespace {

bool skipped = false;

} // namespace

std::optional<fs::path> present_or_skip(const fs::path& path) {
  if (fs::exists(path)) return path;
  std::cout << "SKIPPED: " << path.string() << " is absent\n";
  skipped = true;
  return std::nullopt;
}

fs::path source_file(std::string_view relative) { return fs::path(FHC_SOURCE_DIR) / relative; }

std::optional<fs::path> shared_file(std::string_view relative) {
  return present_or_skip(source_file("../shared") / relative);
}

std::optional<fs::path> cached_file(std::string_view relative) {
  if (const char* cache = std::getenv("FHC_CACHE")) return present_or_skip(fs::path(cache) / relative);
  const char* home = std::getenv("HOME");
  return present_or_skip(fs::path(home != nullptr ? home : "") / ".cache/fhc" / relative);
}

bool anything_skipped() { return skipped; }

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return {std::istreambuf_iterator<char>(file), {}};
}

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = fs::temp_directory_path() / "fhc-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TemporaryDirectory::write(std::string_view name, std::string_view contents) const {
  const fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

} // namespace fh::test
