// One client's HTTP connection, served by one thread. Boost.Beast reads and writes the protocol.
#pragma once

#include "runtime/serve/api_error.h"
#include "runtime/support/descriptor.h"

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>

namespace fh::serving {

enum class Phase : uint8_t {
  serving,
  draining, ///< Requests that have begun may finish.
  stopping,
};

/// The client has left, or has stopped reading.
struct ConnectionLost : std::exception {};

using Headers = std::map<std::string, std::string>;

struct RequestHead {
  /// Takes a name in small letters. A header that comes several times has its values joined by commas.
  std::optional<std::string> header(const std::string& name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? std::optional(found->second) : std::nullopt;
  }

  std::string method;
  std::string path; ///< It has no query.
  Headers headers;
};

class Connection {
public:
  /// A whole request must arrive within `timeout`, and each write must finish within it.
  Connection(io::Descriptor socket, std::chrono::seconds timeout, const std::atomic<Phase>& phase);
  ~Connection();

  /// Gives nothing if no further request is to come. These throw an ApiError for a request that is malformed,
  /// too large or too slow.
  std::optional<RequestHead> read_head();
  std::string read_body(size_t limit);

  /// The response to the current request will have these.
  Headers response_headers;
  void respond(int status, std::string_view type, std::string_view body);
  void begin_stream(std::string_view type);
  void write_to_stream(std::string_view text);
  void end_stream();
  bool is_streaming() const;

  /// Throws ConnectionLost if the client has left, and an ApiError if the server is stopping.
  void require_open() const;

private:
  class Protocol;
  std::unique_ptr<Protocol> protocol_;
};

} // namespace fh::serving
