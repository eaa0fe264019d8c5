// A file on its way into the cache.
#pragma once

#include "compiler/hub/listing.h"
#include "runtime/support/descriptor.h"

#include <openssl/evp.h>

#include <memory>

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
  void start_hash();
  void add_to_hash(std::string_view bytes);

  std::filesystem::path blob_;
  std::filesystem::path path_;
  ListedFile expected_;
  fh::io::Descriptor file_;
  uint64_t size_ = 0;
  /// LLVM's SHA-1 and SHA-256 count in 32 bits, and so are wrong for files as large as checkpoints.
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

} // namespace fhc::hub
