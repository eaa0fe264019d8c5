#pragma once

#include <csignal>

namespace fh::host {

/// While this object exists, SIGINT or SIGTERM only sets a flag, so that training can save and the server
/// can finish its replies. A second signal, two or more seconds later, kills the process.
class StopRequests {
public:
  StopRequests();
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;
  ~StopRequests();

  static bool has_one();

private:
  struct sigaction before_interrupt_{};
  struct sigaction before_terminate_{};
};

} // namespace fh::host
