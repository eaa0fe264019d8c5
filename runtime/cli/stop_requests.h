#pragma once

#include <csignal>

namespace fh::host {

/// While one exists, SIGINT or SIGTERM only sets a flag. Another, two seconds later, kills.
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
