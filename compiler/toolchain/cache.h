// The build cache, which is content-addressed: each result lies in a file that is named by a hash of all that
// it depends on. For example, a kernel's object is keyed by its bitcode and the target CPU, so an edit
// compiles only the kernels that it changed.
//
// Concurrent builds share the cache without locks, since an entry appears by an atomic rename. A build never
// depends on the cache: a damaged entry is a miss, and a folder that cannot be written is ignored.
#pragma once

#include <llvm/Support/BLAKE3.h>

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace fhc {

class CacheKey {
public:
  /// Every key covers fhc itself, with its runtime and its LLVM.
  explicit CacheKey(llvm::StringRef kind);

  CacheKey& add(llvm::StringRef bytes);
  CacheKey& add_contents(const std::filesystem::path& file);
  /// For a file that is too large to read; see `identity_of`.
  CacheKey& add_identity(const std::filesystem::path& file);
  std::string text() const;

private:
  llvm::BLAKE3 hash_;
};

/// A file's inode, size and time of its last change, which no tool can set back. Empty if it is absent.
std::string identity_of(const std::filesystem::path& file);

/// Threads may share it.
class Cache {
public:
  /// It lies in $FHC_CACHE/build, and keeps up to $FHC_CACHE_MB megabytes; 0 turns it off.
  Cache();
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  /// Drops the entries that were used longest ago, if the folder has grown past its limit.
  ~Cache();

  /// This is 0 if the cache is off.
  uint64_t max_bytes() const { return folder_.empty() ? 0 : max_bytes_; }

  /// An entry is a list of strings.
  using Entry = std::vector<std::string>;
  std::optional<Entry> find(const CacheKey& key) const;
  void store(const CacheKey& key, const Entry& entry);

  /// Gives the entry, which `make` computes if there is none.
  Entry get(const CacheKey& key, llvm::function_ref<Entry()> make);

private:
  std::filesystem::path path_of(const CacheKey& key) const;

  std::filesystem::path folder_; ///< empty if the cache is off
  uint64_t max_bytes_ = 0;
  std::atomic<bool> has_grown_ = false;
};

} // namespace fhc
