// The files of a repository at one commit, and which of them make up its checkpoint.
#pragma once

#include "compiler/hub/address.h"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <vector>

namespace fhc::hub {

struct ListedFile {
  uint64_t size = 0;
  /// The name of its blob: the SHA-256 of a file in Git LFS, and otherwise Git's own SHA-1. It is as the
  /// server gave it, and so has yet to be checked.
  std::string hash;
  std::string git_hash; ///< This and the next are kept only for huggingface_hub.
  std::string xet_hash;
};

/// The keys are plain paths.
using Listing = std::map<std::string, ListedFile>;

/// Makes the listed file of that name present, and gives its path.
using FetchFile = std::function<std::filesystem::path(const std::string& name)>;
/// Is shown a config.json before any weights are fetched, and may throw to spare their download.
using CheckConfig = std::function<void(const std::filesystem::path&)>;

/// Fetches just the files that `fh::io::Checkpoint` will read, and gives the name of the one to open. That is
/// empty for the whole folder. The tensors come last, so a snapshot that has them all lacks nothing else.
std::string fetch_needed_files(const Address& address, const Listing& listing, const FetchFile& fetch,
                               const CheckConfig& check_config);

} // namespace fhc::hub
