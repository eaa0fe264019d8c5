#include "compiler/hub/download.h"

#include "compiler/hub/hub_cache.h"
#include "compiler/hub/repository.h"

#include <iostream>

namespace fhc::hub {
namespace fs = std::filesystem;
namespace {

fs::path path_in(const fs::path& snapshot, const std::string& name) {
  return name.empty() ? snapshot : snapshot / name;
}

/// `reason` says why the server is not asked.
fs::path find_in_cache(const Address& address, const CachedRepository& cache, const std::string& reason) {
  const std::optional<std::string> commit = cache.find_commit(address.revision);
  if (!commit) throw std::runtime_error(address.text() + " is not in the cache, and " + reason);
  const fs::path snapshot = cache.snapshot(*commit);
  const Listing listing = cache.listing(*commit);
  const auto require = [&](const std::string& name) {
    if (!has_size(snapshot / name, listing.at(name).size))
      throw std::runtime_error(address.text() + " lacks " + name + ", or has only a part of it");
    return snapshot / name;
  };
  try {
    return path_in(snapshot, fetch_needed_files(address, listing, require, {}));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(reason + ", and in the cache " + error.what());
  }
}

fs::path download_to_cache(const Address& address, Repository& repository, const CachedRepository& cache,
                           const CheckConfig& check_config) {
  const fs::path snapshot = cache.snapshot(repository.commit());
  const auto fetch = [&](const std::string& name) {
    if (const uint64_t size = repository.listing().at(name).size; !has_size(snapshot / name, size))
      cache.add(repository.commit(), name, {size, repository.hash_of(name)},
                [&](const fs::path& blob) { repository.download(name, blob); });
    return snapshot / name;
  };
  const std::string main = fetch_needed_files(address, repository.listing(), fetch, check_config);
  // This comes last, so that after a broken download the revision still names its older, whole snapshot.
  cache.record(address.revision, repository.commit(), repository.listing());
  return path_in(snapshot, main);
}

} // namespace

fs::path local_checkpoint(const fs::path& weights, const CheckConfig& check_config) {
  if (!weights.native().starts_with(address_prefix)) return weights;
  const Address address = parse_address(weights.native());
  const Environment environment = read_environment();
  const CachedRepository cache(environment.cache, address.repository);
  if (environment.is_offline) return find_in_cache(address, cache, "HF_HUB_OFFLINE forbids downloads");
  try {
    Repository repository(address, environment);
    return download_to_cache(address, repository, cache, check_config);
  } catch (const Unavailable& error) {
    fs::path cached = find_in_cache(address, cache, error.what());
    std::cerr << "fhc: warning: " << error.what() << "; using the cached " << address.text() << '\n';
    return cached;
  }
}

} // namespace fhc::hub
