#include "runtime/serve/listener.h"

#include <future>
#include <list>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

namespace fh::serving {
namespace {

using namespace std::chrono_literals;

/// So many connections past the limit are told why they are refused. Any more are only closed.
constexpr int64_t max_refusals = 32;

void turn_on(const io::Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

io::Descriptor accept_soon(const io::Descriptor& listener) {
  pollfd watched{listener.get(), POLLIN, 0};
  if (poll(&watched, 1, 100) <= 0) return io::Descriptor();
  io::Descriptor client(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (client) turn_on(client, IPPROTO_TCP, TCP_NODELAY);
  // Without a free descriptor the connection stays pending, so poll would return at once and the loop spin.
  if (!client && (errno == EMFILE || errno == ENFILE)) std::this_thread::sleep_for(50ms);
  return client;
}

} // namespace

Listener::Listener(const Address& address)
    : socket_(socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
  if (socket_) turn_on(socket_, SOL_SOCKET, SO_REUSEADDR);
  if (!socket_ || bind(socket_.get(), address.data(), address.size) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot listen on " + address.text());
}

std::string Listener::url() const {
  Address bound;
  getsockname(socket_.get(), bound.data(), &bound.size);
  return "http://" + bound.text();
}

void Listener::run(const Options& options, Api& api, const std::function<bool()>& should_stop) {
  std::atomic phase = Phase::serving;
  std::list<std::future<void>> served;
  std::list<std::future<void>> refused;
  const auto is_done = [](const std::future<void>& one) {
    return one.wait_for(0s) == std::future_status::ready;
  };
  const auto run_client = [&](io::Descriptor client, bool is_refused) {
    Connection connection(std::move(client), is_refused ? 1s : std::chrono::seconds(options.timeout_seconds),
                          phase);
    api.serve(connection, is_refused);
  };

  while (!should_stop()) {
    io::Descriptor client = accept_soon(socket_);
    served.remove_if(is_done);
    refused.remove_if(is_done);
    const bool is_refused = std::ssize(served) >= options.connections;
    if (!client || (is_refused && std::ssize(refused) >= max_refusals)) continue;
    try {
      (is_refused ? refused : served)
          .push_back(std::async(std::launch::async, run_client, std::move(client), is_refused));
    } catch (const std::system_error&) {
      // The system has no thread for now, and that client's connection is closed.
      std::this_thread::sleep_for(50ms);
    }
  }

  socket_ = io::Descriptor();
  phase = Phase::draining;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(options.drain_seconds);
  for (const std::future<void>& one : served) one.wait_until(deadline);
  phase = Phase::stopping;
}

} // namespace fh::serving
