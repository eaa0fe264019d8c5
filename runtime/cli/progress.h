// The line that shows how far a run of training is.
#pragma once

#include "runtime/cli/commands.h"
#include "runtime/train/history.h"

#include <chrono>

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

  /// Call this after each step. A step with a validation loss gets a line that is not overwritten.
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

} // namespace fh::host
