// The processes of one training run: those that a launcher such as mpirun or srun started, or else this one
// alone.
#pragma once

#include "runtime/train/watchdog.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace fh::training {

/// Every rank must make the same calls in the same order, and each call waits for them all. One that ends
/// without `leave`, as after an error, makes mpirun end the others.
class Ranks {
public:
  /// Throws if there are several, and the program was built without MPI or its MPI does not find them all.
  /// A rank that waits longer than `timeout` seconds for the others ends, with a message from `program`.
  Ranks(const std::string& program, int64_t timeout);
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  int rank() const { return rank_; }
  int count() const { return count_; }
  /// Only the first rank writes files and prints.
  bool is_first() const { return rank_ == 0; }
  /// This rank's share of the threads that it would start if it were alone.
  int share_of(int threads) const { return std::max(threads / rivals_, 1); }

  void sum(std::span<float> values) const;
  void sum(std::span<double> values) const;
  double sum(double value) const;
  bool any(bool condition) const { return sum(condition ? 1 : 0) > 0; }
  void wait() const { sum(0); }
  /// Throws unless all have the same hash. `what` is for the message.
  void require_same(uint64_t hash, const std::string& what) const;

  /// Leaves the MPI job. After this, only `rank` and `is_first` may be called.
  void leave() const;

private:
  int rank_ = 0;
  int count_ = 1;
  int rivals_ = 1;
  std::unique_ptr<Watchdog> watchdog_;
};

} // namespace fh::training
