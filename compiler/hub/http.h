// GET requests, through libcurl.
#pragma once

#include "compiler/hub/environment.h"

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>

namespace fhc::hub {

/// A failure that a later attempt may not meet: no connection, one that was cut, or a busy server.
struct Unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Response {
  long status = 0;
  std::string origin;                         ///< SCHEME://HOST:PORT of the server that answered
  std::map<std::string, std::string> headers; ///< by their names in small letters

  bool is_success() const { return status == 200 || status == 206; }
  std::string header(const std::string& name) const;
};

class HttpClient {
public:
  using TakeBody = std::function<void(const Response&, std::string_view piece)>;

  explicit HttpClient(Environment environment);

  const Environment& environment() const { return environment_; }
  /// The origin of the endpoint, which is the only one that is sent the token.
  const std::string& origin() const { return origin_; }

  /// Asks for the bytes from `offset` on, and follows redirects. `take` gets only the body of a success.
  Response get(std::string url, uint64_t offset, const TakeBody& take);

private:
  Response get_once(const std::string& url, uint64_t offset, const TakeBody& take);

  Environment environment_;
  std::string origin_;
  std::unique_ptr<void, void (*)(void*)> handle_; ///< It keeps connections open between requests.
};

/// Spells any bytes so that they can stand in a URL's path. Slashes stay if `keeps_slashes` is set.
std::string percent_encoded(std::string_view text, bool keeps_slashes);

} // namespace fhc::hub
