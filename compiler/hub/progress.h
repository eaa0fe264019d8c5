#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace fhc::hub {

/// Spells a number of bytes, as in "269.1 MB".
std::string size_text(uint64_t bytes);

/// Names a download on stderr. On a terminal it also shows how far that has come, and how fast.
class Progress {
public:
  Progress(const std::string& name, uint64_t done, uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(uint64_t done);

private:
  using Clock = std::chrono::steady_clock;

  uint64_t first_;
  uint64_t total_;
  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_;
};

} // namespace fhc::hub
