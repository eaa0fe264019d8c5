// Decides who may make a request. A server on loopback can still be reached by any page in its user's
// browser: directly, which the Origin shows, or through a name that is rebound to 127.0.0.1, which the Host
// shows.
#pragma once

#include "runtime/serve/connection.h"
#include "runtime/serve/options.h"

namespace fh::serving {

class Gate {
public:
  Gate(Options options, bool is_on_loopback);

  /// Throws an ApiError for a foreign Host or Origin. For an origin that was allowed, it adds the headers of
  /// CORS.
  void check_site(const RequestHead& head, Headers& response_headers) const;
  /// Throws an ApiError unless the request bears the key, if there is one.
  void check_key(const RequestHead& head) const;

private:
  bool is_own_host(const std::string& host) const;

  Options options_;
  bool is_on_loopback_;
};

} // namespace fh::serving
