#include "compiler/toolchain/cache.h"

#include "compiler/toolchain/toolchain.h"
#include "runtime/support/mapped_file.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/xxhash.h>

#include <fcntl.h>
#include <fstream>
#include <link.h>
#include <sys/stat.h>

namespace fhc {
namespace fs = std::filesystem;
namespace {

constexpr uint64_t default_megabytes = 1024;

std::string checksum_of(llvm::StringRef bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return llvm::formatv("{0:x-16}{1:x-16}", hash.high64, hash.low64);
}

/// Hashing LLVM's libraries would take longer than a build that is found in the cache, so these files are
/// known by their identities.
const std::string& identity_of_fhc() {
  static const std::string identity = [] {
    std::vector<fs::path> files = installed_files();
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t, void* list) {
          static_cast<std::vector<fs::path>*>(list)->emplace_back(library->dlpi_name);
          return 0;
        },
        &files);
    std::string text;
    for (const fs::path& file : files) text += identity_of(file) + "\n";
    return checksum_of(text);
  }();
  return identity;
}

fs::path cache_folder() {
  if (const llvm::StringRef chosen = std::getenv("FHC_CACHE"); !chosen.empty())
    return fs::path(chosen.str()) / "build";
  llvm::SmallString<128> usual;
  return llvm::sys::path::cache_directory(usual) ? fs::path(usual.c_str()) / "fhc/build" : fs::path();
}

} // namespace

std::string identity_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "";
  return llvm::formatv("{0} {1} {2} {3}.{4}", status.st_dev, status.st_ino, status.st_size,
                       status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

CacheKey::CacheKey(llvm::StringRef kind) { add(identity_of_fhc()).add(kind); }

CacheKey& CacheKey::add(llvm::StringRef bytes) {
  hash_.update(std::to_string(bytes.size()) + " ");
  hash_.update(bytes);
  return *this;
}

CacheKey& CacheKey::add_contents(const fs::path& file) {
  return add(fh::io::as_text(fh::io::MappedFile(file).bytes()));
}

CacheKey& CacheKey::add_identity(const fs::path& file) { return add(file.native()).add(identity_of(file)); }

std::string CacheKey::text() const { return llvm::toHex(llvm::BLAKE3(hash_).final<16>(), true); }

Cache::Cache() {
  const uint64_t megabytes = number_in_environment("FHC_CACHE_MB", "megabytes", default_megabytes);
  max_bytes_ = megabytes << 20;
  // A new folder is private to its owner, because it holds users' models, and programs that fhc runs.
  const std::string folder = cache_folder();
  if (megabytes > 0 && !folder.empty() &&
      !llvm::sys::fs::create_directories(folder, true, llvm::sys::fs::owner_all))
    folder_ = folder;
}

Cache::~Cache() {
  if (!has_grown_) return;
  llvm::CachePruningPolicy policy;
  policy.Interval = policy.Expiration = std::chrono::seconds(0);
  policy.MaxSizeBytes = max_bytes_;
  policy.MaxSizeFiles = 20'000; // Pruning looks at every file, so their number is limited too.
  llvm::pruneCache(folder_.native(), policy);
}

// LLVM prunes only the files that have this prefix.
fs::path Cache::path_of(const CacheKey& key) const { return folder_ / ("llvmcache-" + key.text()); }

// A file has a checksum of the rest on its first line, and then each string after a line with its length.
std::optional<Cache::Entry> Cache::find(const CacheKey& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = path_of(key);
  const auto file = llvm::MemoryBuffer::getFile(path.native());
  if (!file) return std::nullopt;
  auto [checksum, rest] = (*file)->getBuffer().split('\n');
  if (checksum != checksum_of(rest)) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0); // marks it as used, whatever the mount's options

  Entry entry;
  for (size_t length = 0; !rest.consumeInteger(10, length); rest = rest.substr(1 + length))
    entry.emplace_back(rest.substr(1, length));
  return entry;
}

void Cache::store(const CacheKey& key, const Entry& entry) {
  if (folder_.empty()) return;
  std::string body;
  for (const std::string& part : entry) body.append(std::to_string(part.size())).append("\n").append(part);
  // The file is not synced, since that would take longer than compiling a kernel. The checksum detects one
  // that a crash has damaged.
  llvm::SmallString<128> draft;
  llvm::sys::fs::createUniquePath(path_of(key).native() + ".%%%%%%%%", draft, false);
  std::ofstream(draft.c_str(), std::ios::binary) << checksum_of(body) << '\n' << body;
  std::rename(draft.c_str(), path_of(key).c_str());
  has_grown_ = true;
}

Cache::Entry Cache::get(const CacheKey& key, llvm::function_ref<Entry()> make) {
  if (std::optional<Entry> found = find(key)) return std::move(*found);
  Entry made = make();
  store(key, made);
  return made;
}

} // namespace fhc
