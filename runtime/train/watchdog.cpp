#include "runtime/train/watchdog.h"

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace fh::training {

// The thread counts its own wakings and reads no clock, so the time for which a job is suspended does not
// count.
Watchdog::Watchdog(int64_t seconds, std::string message)
    : thread_([this, seconds, message = std::move(message)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any sleeper;
        uint64_t seen = 0;
        for (int64_t waited = 0; waited < seconds;) {
          if (sleeper.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); }))
            return;
          const uint64_t edges = edges_;
          waited = edges == seen && edges % 2 == 1 ? waited + 1 : 0;
          seen = edges;
        }
        std::fprintf(stderr, "%s\n", message.c_str());
        std::_Exit(1);
      }) {}

void Watchdog::watch(const std::function<void()>& call) {
  ++edges_;
  call();
  ++edges_;
}

} // namespace fh::training
