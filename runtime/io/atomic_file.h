#pragma once

#include "runtime/io/descriptor.h"
#include "runtime/io/mapped_file.h"

namespace fh::io {

/// A file that appears whole, at `commit`, or not at all; until then an older file of that name stays.
/// A symbolic link is followed. A pipe or a device, which cannot be replaced, is written directly.
class AtomicFile {
public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(Bytes bytes);
  void append(std::string_view text) { append(as_bytes(text)); }
  /// Gaps read as zeros. Does not move the place where `append` writes, and fails on a pipe.
  void write_at(uint64_t offset, Bytes bytes);
  void commit();

private:
  std::filesystem::path path_;      // as given, for messages
  std::filesystem::path target_;    // empty when writing directly
  std::filesystem::path temporary_; // empty while the new file has no name
  Descriptor file_;
};

void write_file(const std::filesystem::path& path, std::string_view contents);

} // namespace fh::io
