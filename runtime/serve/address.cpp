#include "runtime/serve/address.h"

#include "runtime/support/excerpt.h"

#include <array>
#include <cstring>
#include <netdb.h>
#include <stdexcept>

namespace fh::serving {
namespace {

/// Gives getaddrinfo's status. Of a name's addresses it prefers one of IPv4, which every client tries.
int look_up(std::string host, int port, int flags, Address& address) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); status != 0)
    return status;
  const addrinfo* chosen = found;
  while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) chosen = chosen->ai_next;
  std::memcpy(&address.storage, chosen->ai_addr, chosen->ai_addrlen);
  address.size = chosen->ai_addrlen;
  freeaddrinfo(found);
  return 0;
}

} // namespace

Address Address::resolve(const std::string& host, int port) {
  Address address;
  if (const int status = look_up(host, port, 0, address); status != 0)
    throw std::runtime_error("cannot find the address of " + io::excerpt(host) + ": " + gai_strerror(status));
  return address;
}

std::optional<Address> Address::of_number(const std::string& host) {
  Address address;
  return look_up(host, 0, AI_NUMERICHOST, address) == 0 ? std::optional(address) : std::nullopt;
}

bool Address::is_loopback() const {
  const std::string spelled = text();
  return spelled.starts_with("127.") || spelled.starts_with("[::1]");
}

std::string Address::text() const {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(data(), size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string number = host.data();
  return (storage.ss_family == AF_INET6 ? "[" + number + "]" : number) + ":" + port.data();
}

} // namespace fh::serving
