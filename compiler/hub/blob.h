// A file on its way into the cache.
#pragma once

#include "compiler/hub/listing.h"
#include "runtime/support/descriptor.h"

#include <llvm/Support/SHA1.h>
#include <llvm/Support/SHA256.h>

namespace fhc::hub {

/// The bytes so far lie in BLOB.incomplete, where a later run finds them. The caller holds the blob's lock.
class PartialBlob {
public:
  PartialBlob(const std::filesystem::path& blob, ListedFile expected);

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  /// Gives the blob its name if its bytes have the expected size and hash, and tells whether they do.
  bool commit();
  void remove() const;

private:
  void add_to_hash(std::string_view bytes);

  std::filesystem::path blob_;
  std::filesystem::path path_;
  ListedFile expected_;
  fh::io::Descriptor file_;
  uint64_t size_ = 0;
  llvm::SHA1 sha1_;
  llvm::SHA256 sha256_;
};

} // namespace fhc::hub
