// Ends a process that waits too long for the other ranks. MPI would wait for a lost machine for ever.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

namespace fh::training {

class Watchdog {
public:
  /// If a watched call takes more than `seconds`, `message` goes to stderr and the process ends with 1.
  Watchdog(int64_t seconds, std::string message);

  void watch(const std::function<void()>& call);

private:
  /// This counts the starts and the ends of calls, so it is odd during one.
  std::atomic<uint64_t> edges_ = 0;
  std::jthread thread_;
};

} // namespace fh::training
