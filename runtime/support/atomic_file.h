#pragma once

#include "runtime/core/files.h"
#include "runtime/support/mapped_file.h"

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
  /// Gives the draft to the C writers of runtime/core. Their errors are thrown by the next call to this
  /// class.
  fh_draft* draft() { return &draft_; }

private:
  void throw_if_failed() const;

  std::filesystem::path path_;
  fh_draft draft_;
};

void write_file(const std::filesystem::path& path, std::string_view contents);

/// Makes the folder and those above it, so that they survive a power cut.
void create_folders(const std::filesystem::path& folder);

} // namespace fh::io
