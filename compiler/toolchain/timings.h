#pragma once

#include <llvm/Support/Format.h>
#include <llvm/Support/raw_ostream.h>

#include <chrono>

namespace fhc {

/// Prints the time of each step of a build as it ends, for --time-passes.
class Timings {
public:
  explicit Timings(bool is_on = false) : is_on_(is_on) {}

  /// The step began when the one before it ended.
  void end_step(const llvm::Twine& name) {
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double, std::milli> time = now - std::exchange(last_, now);
    if (is_on_) llvm::errs() << llvm::format("%9.1f ms  ", time.count()) << name << '\n';
  }

private:
  bool is_on_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

} // namespace fhc
