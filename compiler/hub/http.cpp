// Redirects are followed here and not by libcurl, so that one comparison of origins decides who is sent the
// token, in any version of that library. Messages name only origins, since a URL may hold a signature.
#include "compiler/hub/http.h"

#include <llvm/ADT/StringExtras.h>

#include <curl/curl.h>

#include <array>
#include <optional>

namespace fhc::hub {
namespace {

constexpr uint64_t max_discarded_bytes = 1 << 20;

/// Gives SCHEME://HOST:PORT, or nothing unless the URL is one of HTTP or HTTPS.
std::optional<std::string> origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return std::nullopt;
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return llvm::StringRef(text).lower();
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return std::nullopt;
  return scheme + "://" + part(CURLUPART_HOST) + ":" + part(CURLUPART_PORT);
}

/// The state of one request, which libcurl's callbacks fill in.
struct Exchange {
  CURL* handle;
  const HttpClient::TakeBody& take;
  Response response;
  uint64_t discarded = 0;     ///< the bytes so far of the body of a redirect or a refusal
  std::exception_ptr failure; ///< An exception must not pass through libcurl, so it waits here.

  void discard(size_t count) {
    discarded += count;
    if (discarded > max_discarded_bytes)
      throw Unavailable(response.origin + " answers with status " + std::to_string(response.status) +
                        " and a body of over 1 MiB");
  }

  static size_t take_header(char* bytes, size_t /*one*/, size_t count, void* self) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    const llvm::StringRef line(bytes, count);
    // A proxy's answer or an interim one may come before the real one.
    if (line.starts_with("HTTP/")) exchange.response.headers.clear();
    if (const auto [name, value] = line.split(':'); !value.empty())
      exchange.response.headers[name.lower()] = value.trim();
    return count;
  }

  static size_t take_body(char* bytes, size_t /*one*/, size_t count, void* self) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    curl_easy_getinfo(exchange.handle, CURLINFO_RESPONSE_CODE, &exchange.response.status);
    try {
      if (exchange.response.is_success())
        exchange.take(exchange.response, {bytes, count});
      else
        exchange.discard(count);
      return count;
    } catch (...) {
      exchange.failure = std::current_exception();
      return 0;
    }
  }
};

} // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(Environment environment)
    : environment_(std::move(environment)), origin_(origin_of(environment_.endpoint).value_or("")),
      handle_(curl_easy_init(), curl_easy_cleanup) {
  if (origin_.empty())
    throw std::runtime_error("HF_ENDPOINT must be a URL that begins with https:// or http://");
  if (!handle_) throw std::runtime_error("cannot start libcurl");
}

Response HttpClient::get_once(const std::string& url, uint64_t offset, const TakeBody& take) {
  CURL* handle = handle_.get();
  Exchange exchange{handle, take, {.origin = origin_of(url).value_or("")}};
  const std::string& origin = exchange.response.origin;
  if (origin.empty() || (origin_.starts_with("https:") && !origin.starts_with("https:")))
    throw std::runtime_error(origin_ + " points to an address that is not " +
                             (origin.empty() ? "HTTP or HTTPS" : "encrypted"));
  const bool sends_token = origin == origin_ && !environment_.token.empty();
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      sends_token ? curl_slist_append(nullptr, ("Authorization: Bearer " + environment_.token).c_str())
                  : nullptr,
      curl_slist_free_all);
  std::array<char, CURL_ERROR_SIZE> reason{};

  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "fhc");
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  if (offset > 0) curl_easy_setopt(handle, CURLOPT_RANGE, (std::to_string(offset) + "-").c_str());
  if (!environment_.certificates.empty())
    curl_easy_setopt(handle, CURLOPT_CAINFO, environment_.certificates.c_str());
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, std::min(environment_.stall_seconds, 10L));
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, environment_.stall_seconds);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 256L * 1024);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, &Exchange::take_header);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, &Exchange::take_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &exchange);
  const CURLcode code = curl_easy_perform(handle);
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &exchange.response.status);
  // libcurl has made the new place absolute.
  if (char* place = nullptr;
      curl_easy_getinfo(handle, CURLINFO_REDIRECT_URL, &place) == CURLE_OK && place != nullptr)
    exchange.response.headers["location"] = place;
  curl_easy_reset(handle);

  if (exchange.failure) std::rethrow_exception(exchange.failure);
  if (code != CURLE_OK)
    throw Unavailable("the connection to " + origin +
                      " failed: " + (reason[0] != '\0' ? reason.data() : curl_easy_strerror(code)));
  return exchange.response;
}

Response HttpClient::get(std::string url, uint64_t offset, const TakeBody& take) {
  constexpr int max_redirects = 10;
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    Response response = get_once(url, offset, take);
    url = response.header("location");
    if (response.status / 100 != 3 || url.empty()) return response;
  }
  throw std::runtime_error(origin_ + " redirects more than " + std::to_string(max_redirects) + " times");
}

std::string percent_encoded(std::string_view text, bool keeps_slashes) {
  std::string encoded;
  for (const char c : text)
    if (llvm::isAlnum(c) || llvm::StringRef("-._~").contains(c) || (c == '/' && keeps_slashes))
      encoded += c;
    else
      encoded += "%" + llvm::toHex(llvm::StringRef(&c, 1));
  return encoded;
}

} // namespace fhc::hub
