// One commit of a repository, as the Hub's server presents it.
#pragma once

#include "compiler/hub/blob.h"
#include "compiler/hub/http.h"

#include <nlohmann/json_fwd.hpp>

namespace fhc::hub {

class Repository {
public:
  /// Finds the revision's commit and lists its files. Throws `Unavailable` if the server cannot be asked.
  Repository(Address address, const Environment& environment);

  const std::string& commit() const { return commit_; }
  const Listing& listing() const { return listing_; }

  /// Gives the file's hash, once that has been found fit to name a blob.
  const std::string& hash_of(const std::string& name) const;
  /// Downloads a listed file, from where an earlier attempt stopped. The blob appears whole or not at all.
  void download(const std::string& name, const std::filesystem::path& blob);

private:
  nlohmann::json get_json(const std::string& url, std::string& next_page);
  void add_to_listing(const nlohmann::json& page);
  void receive_rest(const std::string& name, PartialBlob& partial);
  std::string gate_message() const;
  [[noreturn]] void reject(const Response& response, const std::string& file = "") const;

  Address address_;
  HttpClient client_;
  std::string commit_;
  bool is_gated_ = false;
  Listing listing_;
};

} // namespace fhc::hub
