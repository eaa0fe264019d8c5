// Files for tests: temporary ones, and outside ones whose absence skips a test visibly.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace fh::test {

std::filesystem::path source_file(std::string_view relative);

/// If the file is absent, records a skip; the caller returns.
std::optional<std::filesystem::path> present_or_skip(const std::filesystem::path& path);

/// A file under `../shared`. If it is absent, records a skip; the caller returns.
std::optional<std::filesystem::path> shared_file(std::string_view relative);

/// A file under the download cache (`$FHC_CACHE`, or `~/.cache/fhc`). If it is absent, records a skip.
std::optional<std::filesystem::path> cached_file(std::string_view relative);

bool anything_skipped();

std::string read_file(const std::filesystem::path& path);

class TemporaryDirectory {
public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(std::string_view name, std::string_view contents) const;

private:
  std::filesystem::path path_;
};

} // namespace fh::test
