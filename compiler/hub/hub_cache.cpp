#include "compiler/hub/hub_cache.h"

#include "runtime/support/atomic_file.h"
#include "runtime/support/descriptor.h"
#include "runtime/support/json.h"
#include "runtime/support/text_file.h"

#include <llvm/ADT/StringRef.h>
#include <nlohmann/json.hpp>

#include <fcntl.h>
#include <iostream>
#include <sys/file.h>
#include <sys/stat.h>

namespace fhc::hub {
namespace fs = std::filesystem;
namespace {

namespace io = fh::io;

std::string folder_name_of(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

/// The lock lasts until the descriptor is closed. `name` is for messages.
io::Descriptor take_lock(const fs::path& path, const std::string& name) {
  while (true) {
    io::Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0664));
    if (!lock) io::throw_file_error("write", path);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno == EWOULDBLOCK)
        std::cerr << "fhc: waiting for another program's download of " << name << '\n';
      if (flock(lock.get(), LOCK_EX) != 0) io::throw_file_error("lock", path);
    }
    // The last holder may have removed the file, and a lock on a removed file keeps nobody out.
    if (struct stat status{}; fstat(lock.get(), &status) != 0 || status.st_nlink > 0) return lock;
  }
}

/// Gives nothing if the file is absent, damaged or of another version.
std::optional<Listing> read_tree(const fs::path& path) {
  try {
    const nlohmann::json tree = io::parse_json(io::read_file(path), path.string());
    if (tree.at("format_version") != 1) return std::nullopt;
    Listing listing;
    for (const auto& item : tree.at("files").items())
      if (is_plain_path(item.key())) listing[item.key()].size = item.value().at("size").get<uint64_t>();
    return listing;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

void write_tree(const fs::path& path, const Listing& listing) {
  nlohmann::json files;
  for (const auto& [name, file] : listing) {
    const bool is_in_lfs = file.hash != file.git_hash;
    // huggingface_hub trusts this file for ever, so it must not get hashes that the server has hidden.
    if (!is_hash(file.git_hash, sha1_digits) || (is_in_lfs && !is_hash(file.hash, sha256_digits))) return;
    nlohmann::json& entry = files[name];
    entry["size"] = file.size;
    entry["blob_id"] = file.git_hash;
    if (is_in_lfs) entry.update({{"lfs_sha256", file.hash}, {"lfs_size", file.size}});
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  io::create_folders(path.parent_path());
  io::write_file(path, nlohmann::json{{"format_version", 1}, {"files", files}}.dump(1));
}

} // namespace

bool has_size(const fs::path& path, uint64_t size) {
  std::error_code absent;
  return fs::file_size(path, absent) == size && !absent;
}

CachedRepository::CachedRepository(const fs::path& cache, const std::string& repository)
    : folder_(cache / folder_name_of(repository)), locks_(cache / ".locks" / folder_name_of(repository)) {}

std::optional<std::string> CachedRepository::find_commit(const std::string& revision) const {
  std::error_code absent;
  std::string commit = revision;
  if (const fs::path reference = folder_ / "refs" / revision; fs::is_regular_file(reference, absent))
    commit = llvm::StringRef(io::read_file(reference)).trim();
  if (!is_hash(commit, sha1_digits) || !fs::is_directory(snapshot(commit), absent)) return std::nullopt;
  return commit;
}

void CachedRepository::record(const std::string& revision, const std::string& commit,
                              const Listing& listing) const {
  if (access(folder_.c_str(), W_OK) != 0) return;
  if (!fs::exists(tree(commit))) write_tree(tree(commit), listing);
  // An unchanged reference is left alone, because a packed file may have recorded its time.
  if (find_commit(revision) == commit) return;
  const fs::path reference = folder_ / "refs" / revision;
  io::create_folders(reference.parent_path());
  io::write_file(reference, commit);
}

Listing CachedRepository::listing(const std::string& commit) const {
  if (std::optional<Listing> known = read_tree(tree(commit))) return std::move(*known);
  Listing listing;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(commit)))
    if (std::error_code broken; !entry.is_directory(broken))
      listing[entry.path().lexically_relative(snapshot(commit))].size = entry.file_size(broken);
  return listing;
}

void CachedRepository::add(const std::string& commit, const std::string& name, const ListedFile& file,
                           const std::function<void(const fs::path&)>& download) const {
  const fs::path blob = folder_ / "blobs" / file.hash;
  const fs::path link = snapshot(commit) / name;
  io::create_folders(blob.parent_path());
  io::create_folders(link.parent_path());
  io::create_folders(locks_);
  const io::Descriptor lock = take_lock(locks_ / (file.hash + ".lock"), name);
  if (!has_size(blob, file.size)) download(blob);
  if (has_size(link, file.size)) return;
  fs::remove(link);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
}

} // namespace fhc::hub
