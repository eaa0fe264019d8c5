// A download needs three kinds of request, the same that huggingface_hub's snapshot_download makes:
//
//     /api/models/ORG/NAME/revision/REVISION     gives the commit
//     /api/models/ORG/NAME/tree/COMMIT           lists its files, in pages
//     /ORG/NAME/resolve/COMMIT/FILE              gives a file, or redirects to it
#include "compiler/hub/repository.h"

#include "compiler/hub/progress.h"
#include "runtime/support/excerpt.h"
#include "runtime/support/json.h"

#include <llvm/ADT/StringExtras.h>
#include <nlohmann/json.hpp>

#include <thread>

namespace fhc::hub {
namespace fs = std::filesystem;
namespace {

constexpr size_t max_answer_bytes = size_t{32} << 20U;
constexpr int max_pages = 100;
/// A download is given up after so many attempts in a row that bring nothing new.
constexpr int max_idle_attempts = 3;

/// Reads a header such as `<URL>; rel="next"`.
std::string next_link_in(llvm::StringRef header) {
  const size_t relation = header.find("rel=\"next\"");
  if (relation == llvm::StringRef::npos) return "";
  return header.take_front(relation).rsplit('<').second.split('>').first.str();
}

void require_room(const std::string& name, const fs::path& folder, uint64_t bytes) {
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  // Some network file systems report a capacity of 0.
  if (!unknown && space.capacity > 0 && space.available < bytes)
    throw std::runtime_error(name + " needs " + size_text(bytes) + ", but " + folder.string() + " has only " +
                             size_text(space.available) + " free; make room, or set HF_HUB_CACHE");
}

} // namespace

Repository::Repository(Address address, const Environment& environment)
    : address_(std::move(address)), client_(environment) {
  const std::string api = environment.endpoint + "/api/models/" + address_.repository;
  std::string next_page;
  try {
    const nlohmann::json about =
        get_json(api + "/revision/" + percent_encoded(address_.revision, false), next_page);
    commit_ = about.at("sha");
    is_gated_ = about.contains("gated") && about["gated"] != false;
    if (!is_hash(commit_, sha1_digits))
      throw std::runtime_error(address_.text() + ": the server gives the commit " + fh::io::excerpt(commit_) +
                               ", which is no hash");
    next_page = api + "/tree/" + commit_ + "?recursive=true&expand=false";
    for (int pages = 0; !next_page.empty(); ++pages) {
      if (pages == max_pages)
        throw std::runtime_error(address_.text() + " has over " + std::to_string(max_pages) +
                                 " pages of files");
      add_to_listing(get_json(std::string(next_page), next_page));
    }
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(client_.origin() + " does not answer as the Hub does: " + error.what());
  }
}

nlohmann::json Repository::get_json(const std::string& url, std::string& next_page) {
  std::string text;
  const Response response = client_.get(url, 0, [&](const Response&, std::string_view piece) {
    if (text.append(piece).size() > max_answer_bytes)
      throw std::runtime_error(client_.origin() + " describes " + address_.text() + " in over " +
                               size_text(max_answer_bytes));
  });
  if (!response.is_success()) reject(response);
  next_page = next_link_in(response.header("link"));
  try {
    return fh::io::parse_json(text, "");
  } catch (const std::runtime_error&) {
    // A captive portal answers so with its login page. That counts as no connection, so the cache is tried.
    throw Unavailable(response.origin + " does not answer in JSON");
  }
}

void Repository::add_to_listing(const nlohmann::json& page) {
  for (const nlohmann::json& item : page) {
    if (item.at("type") != "file") continue;
    const std::string name = item.at("path");
    if (!is_plain_path(name))
      throw std::runtime_error(address_.text() + " lists " + fh::io::excerpt(name) +
                               ", which is not the name of a file inside it");
    const nlohmann::json& stored = item.contains("lfs") && item["lfs"].is_object() ? item["lfs"] : item;
    listing_[name] = {stored.at("size").get<uint64_t>(), stored.at("oid").get<std::string>(),
                      item.at("oid").get<std::string>(), item.value("xetHash", "")};
  }
}

const std::string& Repository::hash_of(const std::string& name) const {
  const std::string& hash = listing_.at(name).hash;
  if (is_hash(hash, sha1_digits) || is_hash(hash, sha256_digits)) return hash;
  // A gated repository may hide its hashes from those who have no access.
  if (is_gated_) throw std::runtime_error(gate_message());
  throw std::runtime_error(address_.text() + ": the server gives " + name + " the hash " +
                           fh::io::excerpt(hash) + ", which is neither SHA-1 nor SHA-256");
}

void Repository::receive_rest(const std::string& name, PartialBlob& partial) {
  const uint64_t size = listing_.at(name).size;
  const std::string url = client_.environment().endpoint + "/" + address_.repository + "/resolve/" + commit_ +
                          "/" + percent_encoded(name, true);
  Progress progress(name, partial.size(), size);
  bool has_begun = false;
  const auto take = [&](const Response& response, std::string_view piece) {
    // A server may ignore the range, and send the whole file.
    if (!std::exchange(has_begun, true) && response.status == 200) partial.clear();
    if (piece.size() > size - partial.size()) {
      partial.remove();
      throw std::runtime_error(address_.text() + ": " + response.origin + " sends more of " + name +
                               " than the " + std::to_string(size) + " bytes that are listed");
    }
    partial.append(piece);
    progress.show(partial.size());
  };

  uint64_t furthest = partial.size();
  for (int idle_attempts = 0; partial.size() < size;) try {
      has_begun = false;
      const Response response = client_.get(url, partial.size(), take);
      if (!response.is_success()) reject(response, name);
      if (partial.size() < size)
        throw Unavailable(response.origin + " sent only " + std::to_string(partial.size()) + " of its " +
                          std::to_string(size) + " bytes");
    } catch (const Unavailable& error) {
      idle_attempts = partial.size() > furthest ? 0 : idle_attempts + 1;
      furthest = std::max(furthest, partial.size());
      if (idle_attempts == max_idle_attempts)
        throw std::runtime_error("cannot download " + name + " of " + address_.text() + ": " + error.what() +
                                 "; the same command goes on from where this one stopped");
      std::this_thread::sleep_for(std::chrono::seconds(idle_attempts));
    }
}

void Repository::download(const std::string& name, const fs::path& blob) {
  const ListedFile& file = listing_.at(name);
  PartialBlob partial(blob, file);
  require_room(name, blob.parent_path(), file.size - partial.size());
  // The bytes that an earlier run left may be the damaged ones, so they earn a second try without them.
  for (int tries = partial.size() > 0 ? 2 : 1; tries > 0; --tries) {
    receive_rest(name, partial);
    if (partial.commit()) return;
    partial.clear();
  }
  partial.remove();
  throw std::runtime_error(address_.text() + ": " + name + " arrived damaged, and was discarded: its " +
                           (file.hash.size() == sha256_digits ? "SHA-256" : "SHA-1") + " is not " +
                           file.hash);
}

std::string Repository::gate_message() const {
  const Environment& environment = client_.environment();
  const std::string request = address_.text() + " is gated; ask for access on its page of the Hub";
  if (environment.token.empty()) return request + ", and set HF_TOKEN to a token of that account";
  return request + ", with the account of the token in " + environment.token_source;
}

/// The server's own words are not shown, since they may repeat the token.
void Repository::reject(const Response& response, const std::string& file) const {
  const Environment& environment = client_.environment();
  const std::string answer = response.origin + " answers with HTTP " + std::to_string(response.status);
  if (response.status >= 500 || response.status == 408 || response.status == 429) throw Unavailable(answer);

  const std::string code = response.header("x-error-code");
  const bool is_denied = response.status == 401 || response.status == 403;
  const bool is_from_hub = response.origin == client_.origin();
  if (code == "GatedRepo") throw std::runtime_error(gate_message());
  if (code == "RevisionNotFound")
    throw std::runtime_error(std::string(address_prefix) + address_.repository + " has no revision '" +
                             address_.revision + "'");
  if (is_from_hub && is_denied && !environment.token.empty() && code != "RepoNotFound")
    throw std::runtime_error(address_.text() + ": the token in " + environment.token_source +
                             " is not valid, or may not read it (" + answer + ")");
  // The Hub does not tell a stranger whether a private repository exists.
  if (is_from_hub && file.empty() && (is_denied || response.status == 404))
    throw std::runtime_error(address_.text() + " does not exist, or is private and needs " +
                             (environment.token.empty()
                                  ? "a token in HF_TOKEN"
                                  : "another token than that in " + environment.token_source) +
                             " (" + answer + ")");
  throw std::runtime_error("cannot download " + (file.empty() ? "" : file + " of ") + address_.text() + ": " +
                           answer);
}

} // namespace fhc::hub
