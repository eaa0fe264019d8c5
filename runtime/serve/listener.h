// Accepts connections, and gives each a thread.
#pragma once

#include "runtime/serve/address.h"
#include "runtime/serve/api.h"

namespace fh::serving {

class Listener {
public:
  /// Throws if the address cannot be had.
  explicit Listener(const Address& address);

  /// The URL has the port that was bound, which the system chooses if 0 was asked for.
  std::string url() const;

  /// Serves until `should_stop` holds. It then takes no new request, and lets those that have begun finish.
  void run(const Options& options, Api& api, const std::function<bool()>& should_stop);

private:
  io::Descriptor socket_;
};

} // namespace fh::serving
