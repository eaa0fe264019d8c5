#pragma once

#include <optional>
#include <string>
#include <sys/socket.h>

namespace fh::serving {

/// An IPv4 or IPv6 address with a port.
struct Address {
  /// Takes a name or a number, and throws if it has no address.
  static Address resolve(const std::string& host, int port);
  /// Gives nothing for a name, which is never looked up.
  static std::optional<Address> of_number(const std::string& host);

  bool is_loopback() const;
  /// Gives a text such as "127.0.0.1:8080" or "[::1]:8080".
  std::string text() const;

  sockaddr* data() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

} // namespace fh::serving
