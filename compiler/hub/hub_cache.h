// A repository's place in the cache of huggingface_hub, whose layout is:
//
//     models--ORG--NAME/blobs/HASH                 a file's bytes
//     models--ORG--NAME/snapshots/COMMIT/FILE      a relative link to its blob
//     models--ORG--NAME/refs/REVISION              the commit that a branch or a tag last had
//     models--ORG--NAME/trees/COMMIT.json          all the files that the commit has, cached or not
//     .locks/models--ORG--NAME/HASH.lock           locked with flock by whoever writes the blob
#pragma once

#include "compiler/hub/listing.h"

#include <optional>

namespace fhc::hub {

class CachedRepository {
public:
  CachedRepository(const std::filesystem::path& cache, const std::string& repository);

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  /// Gives the commit of a revision, if the cache has a snapshot of it.
  std::optional<std::string> find_commit(const std::string& revision) const;
  /// Keeps what the server said, for use without it. A cache that is read-only is left as it is.
  void record(const std::string& revision, const std::string& commit, const Listing& listing) const;
  /// Lists what the commit is known to have, without hashes. That may be more than its snapshot holds.
  Listing listing(const std::string& commit) const;

  /// Links a file into the snapshot. `download` is called to make the blob, unless that is there already.
  void add(const std::string& commit, const std::string& name, const ListedFile& file,
           const std::function<void(const std::filesystem::path& blob)>& download) const;

private:
  std::filesystem::path tree(const std::string& commit) const {
    return folder_ / "trees" / (commit + ".json");
  }

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

/// Whether the path leads to a file of that size.
bool has_size(const std::filesystem::path& path, uint64_t size);

} // namespace fhc::hub
