#include "runtime/cli/stop_requests.h"

#include <atomic>
#include <ctime>

namespace fh::host {
namespace {

std::atomic<std::time_t> time_of_request = 0;

/// Wrappers such as timeout(1) send a signal twice in quick succession, so a second signal kills the process
/// only if it comes about two seconds after the first, or later.
void request_stop(int signal) {
  const std::time_t now = std::time(nullptr);
  std::time_t first = 0;
  if (time_of_request.compare_exchange_strong(first, now) || now - first < 2) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

} // namespace

StopRequests::StopRequests() {
  time_of_request = 0;
  struct sigaction action{};
  action.sa_handler = request_stop;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &before_interrupt_);
  sigaction(SIGTERM, &action, &before_terminate_);
}

StopRequests::~StopRequests() {
  sigaction(SIGINT, &before_interrupt_, nullptr);
  sigaction(SIGTERM, &before_terminate_, nullptr);
}

bool StopRequests::has_one() { return time_of_request != 0; }

} // namespace fh::host
