#include "runtime/serve/gate.h"

#include "runtime/serve/address.h"
#include "runtime/support/excerpt.h"

#include <algorithm>

namespace fh::serving {
namespace {

std::string in_small_letters(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::string without_port(const std::string& host) {
  const size_t last = host.find_last_not_of("0123456789");
  return last != std::string::npos && host[last] == ':' ? host.substr(0, last) : host;
}

/// Takes the same time wherever the texts differ, so that timing does not give the key away.
bool is_same_secret(std::string_view given, std::string_view secret) {
  volatile unsigned difference = given.size() != secret.size() ? 1 : 0;
  for (size_t i = 0; i < given.size(); ++i)
    difference = difference | static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

} // namespace

Gate::Gate(Options options, bool is_on_loopback)
    : options_(std::move(options)), is_on_loopback_(is_on_loopback) {
  options_.allowed_hosts.insert(options_.allowed_hosts.end(), {"localhost", options_.host});
  for (std::string& host : options_.allowed_hosts) host = without_port(in_small_letters(host));
  for (std::string& origin : options_.allowed_origins)
    origin = in_small_letters(origin.substr(0, origin.find_last_not_of('/') + 1));
}

// DNS rebinding needs a name, so a numeric address is safe. A server that is not on loopback takes any such
// address, since it cannot know by which one other machines reach it.
bool Gate::is_own_host(const std::string& host) const {
  const std::string name = without_port(host);
  const std::optional<Address> number = Address::of_number(name);
  return std::ranges::count(options_.allowed_hosts, name) > 0 ||
         (number && (number->is_loopback() || !is_on_loopback_));
}

void Gate::check_site(const RequestHead& head, Headers& response_headers) const {
  const std::string host = in_small_letters(head.header("host").value_or("localhost"));
  if (!is_own_host(host))
    throw ApiError(403, "the Host " + io::excerpt(host) + " is not this server's; allow it with --allow-host",
                   "foreign_host");

  const std::optional<std::string> given = head.header("origin");
  const std::string origin = in_small_letters(given.value_or(""));
  if (!given || origin == "http://" + host || origin == "https://" + host) return;
  if (std::ranges::count(options_.allowed_origins, origin) == 0)
    throw ApiError(
        403, "the Origin " + io::excerpt(origin) + " is not this server's; allow it with --allow-origin",
        "foreign_origin");
  response_headers["Access-Control-Allow-Origin"] = *given;
  response_headers["Access-Control-Allow-Methods"] = "GET, POST";
  response_headers["Access-Control-Allow-Headers"] =
      head.header("access-control-request-headers").value_or("");
  response_headers["Vary"] = "Origin";
}

void Gate::check_key(const RequestHead& head) const {
  if (!options_.api_key) return;
  constexpr std::string_view scheme = "bearer ";
  const std::string given = head.header("authorization").value_or("");
  if (in_small_letters(given.substr(0, scheme.size())) != scheme ||
      !is_same_secret(given.substr(scheme.size()), *options_.api_key))
    throw ApiError(401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'",
                   "invalid_api_key");
}

} // namespace fh::serving
