#include "runtime/support/atomic_file.h"

#include "runtime/support/descriptor.h"

namespace fh::io {
namespace fs = std::filesystem;

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  if (path_.empty()) throw std::runtime_error("cannot write a file whose name is empty");
  fh_draft_open(&draft_, path_.c_str(), true);
  if (draft_.error != 0) fh_draft_close(&draft_);
  throw_if_failed();
}

AtomicFile::~AtomicFile() { fh_draft_close(&draft_); }

void AtomicFile::throw_if_failed() const {
  if (draft_.error != 0) throw_file_error("write", path_, draft_.error);
}

void AtomicFile::append(Bytes bytes) {
  fh_draft_append(&draft_, bytes.data(), bytes.size());
  throw_if_failed();
}

void AtomicFile::write_at(uint64_t offset, Bytes bytes) {
  fh_draft_write_at(&draft_, offset, bytes.data(), bytes.size());
  throw_if_failed();
}

void AtomicFile::commit() {
  fh_draft_commit(&draft_);
  fh_draft_close(&draft_);
  throw_if_failed();
}

void write_file(const fs::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.append(contents);
  file.commit();
}

void create_folders(const fs::path& folder) {
  if (folder.empty() || fs::is_directory(folder)) return;
  if (folder.has_relative_path()) create_folders(folder.parent_path());
  if (!fs::create_directory(folder)) return;
  if (const int error = fh_sync_name(folder.c_str()); error != 0) throw_file_error("create", folder, error);
}

} // namespace fh::io
