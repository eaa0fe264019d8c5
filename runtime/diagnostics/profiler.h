// Times the kernels of a model for the CPU, by standing between an entry's code and its workers.
#pragma once

#include "runtime/core/launches.h"
#include "runtime/session/tables.h"

#include <functional>
#include <memory>

namespace fh::host {

/// All the runs of one kernel from the same source lines, such as those of a model's layers.
struct KernelTime {
  std::string label;
  std::string lines;
  int64_t calls = 0;
  double seconds = 0;
  double waiting_seconds = 0; ///< the part of that which the average thread spent at barriers
  double float_operations = 0;
  double int8_operations = 0;
  double bytes = 0;
};

/// A thread's work from one barrier to the next, and its wait there. In seconds since the profiler began.
struct Stretch {
  int64_t site;
  double start;
  double arrival;
  double release;
};

struct Profile {
  std::string name;
  int64_t calls = 0;
  std::vector<KernelTime> kernels;          ///< the slowest first
  std::vector<std::vector<Stretch>> tracks; ///< one for each thread, the caller's first
  int64_t traced_calls = 0;                 ///< the first ones, which the tracks hold
};

/// Only one profiler in a process can record at a time.
class Profiler {
public:
  /// `model` must have been compiled together with `launches`.
  Profiler(const fh_model& model, const fh_launch_table& launches, bool keeps_tracks);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// A copy of the model. Only calls to the entries of this copy are timed.
  const fh_model& model() const { return model_; }

  /// Adds the calls that `work` makes to `entry`, from this thread, to the profile of that name.
  void record(const std::string& name, const fh_entry& entry, const std::function<void()>& work);

  std::vector<Profile> finish();

private:
  class Recording;

  fh_model model_;
  std::vector<fh_entry> entries_;
  const fh_launch_table& launches_;
  bool keeps_tracks_;
  double origin_;
  std::vector<std::unique_ptr<Recording>> recordings_;
};

} // namespace fh::host
