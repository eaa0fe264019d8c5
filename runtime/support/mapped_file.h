#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace fh::io {

using Bytes = std::span<const std::byte>;

inline Bytes as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A whole file, mapped read-only. Moving it leaves its bytes where they are.
class MappedFile {
public:
  explicit MappedFile(std::filesystem::path path);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  Bytes bytes() const { return bytes_; }

  /// Takes the pages under `part` out of the resident set; reading them again brings them back.
  /// Does nothing if `part` lies elsewhere.
  void evict(Bytes part) const;

private:
  std::filesystem::path path_;
  Bytes bytes_;
};

} // namespace fh::io
