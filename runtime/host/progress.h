// What keeps the user in touch with a long run: its progress line, and Ctrl-C.
#pragma once

#include "runtime/host/commands.h"
#include "runtime/training/history.h"

#include <chrono>
#include <csignal>

namespace fh::host {

class Stopwatch {
public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Rewrites one line on a terminal, and elsewhere adds a line now and then.
class Progress {
public:
  Progress(const Console& console, int64_t first_step, int64_t last_step);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// After each step. A step with a validation loss gets a line that stays.
  void show(const training::History& history);

private:
  const Console& console_;
  int64_t first_step_;
  int64_t last_step_;
  int64_t shown_step_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
  bool line_is_open_ = false;
};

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
