#include "runtime/diagnostics/profiler.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace fh::host {
namespace {

/// A track takes in no further call once it is this long, so that a viewer can still open it.
constexpr size_t full_track = 20'000;

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// What one thread has seen, by launch site.
struct alignas(128) Lane {
  explicit Lane(size_t sites) : seconds(sites), waiting_seconds(sites) {}

  std::thread::id thread = std::this_thread::get_id();
  std::vector<double> seconds;
  std::vector<double> waiting_seconds;
  std::map<Sizes, std::vector<int64_t>> runs;
  std::vector<Stretch> track;
  size_t settled = 0; ///< the stretches whose site is known
  double start = 0;   ///< The time at which the next stretch began.
  int64_t calls = 0;
  int64_t traced_calls = 0;
};

/// A proxy for a worker during one call. It forwards claims and barriers to the real worker, and reads the
/// clock around each barrier.
struct TimedWorker {
  fh_worker worker; // This comes first, so that a pointer to it can be cast to the TimedWorker.
  fh_worker* real;
  Lane* lane;
  int64_t* runs; ///< null if another thread counts them
  bool is_traced;
  double origin;

  static int64_t claim(fh_worker* worker, int64_t count) {
    fh_worker* real = reinterpret_cast<TimedWorker*>(worker)->real;
    return real->claim(real, count);
  }

  static void barrier(fh_worker* worker) { reinterpret_cast<TimedWorker*>(worker)->wait(); }

  void wait() {
    const double arrival = seconds_now() - origin;
    real->barrier(real);
    const double release = seconds_now() - origin;
    lane->track.push_back({-1, std::exchange(lane->start, release), arrival, release});
    const int64_t site = std::exchange(worker.finished, -1);
    if (site < 0) return; // a barrier within a kernel
    if (runs != nullptr) ++runs[site];
    for (Stretch& stretch : std::span(lane->track).subspan(lane->settled)) {
      stretch.site = site;
      lane->seconds[site] += stretch.release - stretch.start;
      lane->waiting_seconds[site] += stretch.release - stretch.arrival;
    }
    if (is_traced) lane->settled = lane->track.size();
    lane->track.resize(lane->settled);
  }
};

double evaluate(const fh_amount& amount, const Sizes& sizes) {
  double sum = 0;
  for (const fh_amount_part& part : table(amount.parts, amount.part_count)) {
    int64_t least = INT64_MAX;
    for (const fh_extent& bound : table(part.bounds, part.bound_count))
      least = std::min(least, fh_evaluate(&bound, sizes.data()));
    sum += part.weight * static_cast<double>(std::max<int64_t>(least, 0));
  }
  return sum;
}

} // namespace

class Profiler::Recording {
public:
  Recording(std::string name, const fh_entry& entry, const Profiler& owner)
      : name(std::move(name)), entry_(entry), owner_(owner),
        sites_(table(owner.launches_.sites, owner.launches_.site_count)) {
    lanes_.emplace_back(sites_.size());
  }

  /// Takes the place of the entry's code while `work` runs.
  void stand_in(fh_entry& entry, const std::function<void()>& work) {
    current = this;
    entry.code = [](const fh_frame* frame, fh_worker* worker) { current->take_part(*frame, worker); };
    work();
    entry.code = entry_.code;
  }

  Profile finish() {
    Profile profile{.name = name, .calls = lanes_[0].calls, .traced_calls = lanes_[0].traced_calls};
    std::map<std::pair<const fh_kernel_work*, const char*>, KernelTime> rows;
    for (size_t site = 0; site < sites_.size(); ++site)
      add_site(site, rows[{sites_[site].kernel, sites_[site].lines}]);
    for (auto& [key, row] : rows)
      if (row.calls > 0) profile.kernels.push_back(std::move(row));
    std::ranges::sort(profile.kernels, std::greater(), &KernelTime::seconds);
    for (Lane& lane : lanes_) profile.tracks.push_back(std::move(lane.track));
    return profile;
  }

  const std::string name;

private:
  // This is global, because an entry's code has no argument that could carry it.
  static inline Recording* current = nullptr;

  Lane& own_lane() {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(lanes_, std::this_thread::get_id(), &Lane::thread);
    return found != lanes_.end() ? *found : lanes_.emplace_back(sites_.size());
  }

  void take_part(const fh_frame& frame, fh_worker* real) {
    Lane& lane = own_lane();
    Sizes sizes; // A size that the code sets itself is counted at its upper bound.
    for (const fh_size& size : table(owner_.model_.sizes, owner_.model_.size_count))
      sizes.push_back(size.max);
    for (const int64_t size : sizes_of(entry_)) sizes[size] = frame.sizes[size];
    std::vector<int64_t>& runs = lane.runs.try_emplace(sizes, sites_.size()).first->second;
    const bool is_traced = owner_.keeps_tracks_ && lane.track.size() < full_track;
    ++lane.calls;
    lane.traced_calls += is_traced ? 1 : 0;

    const auto timed = [&](fh_worker* worker, bool counts_runs) {
      return TimedWorker{{worker->scratch, TimedWorker::claim, TimedWorker::barrier, -1},
                         worker,
                         &lane,
                         counts_runs ? runs.data() : nullptr,
                         is_traced,
                         owner_.origin_};
    };
    TimedWorker alone = timed(real->alone, true);
    TimedWorker in_team = timed(real, lane.thread == caller_);
    in_team.worker.alone = &alone.worker;
    lane.start = seconds_now() - owner_.origin_;
    entry_.code(&frame, &in_team.worker);
    lane.track.resize(lane.settled);
  }

  void add_site(size_t site, KernelTime& row) const {
    const fh_kernel_work& kernel = *sites_[site].kernel;
    row.label = kernel.label;
    row.lines = sites_[site].lines;
    // The other threads may wake late, so only the caller's times add up to the call's.
    row.seconds += lanes_[0].seconds[site];
    for (const Lane& lane : lanes_) {
      row.waiting_seconds += lane.waiting_seconds[site] / static_cast<double>(lanes_.size());
      for (const auto& [sizes, runs] : lane.runs) {
        if (runs[site] == 0) continue;
        const auto times = static_cast<double>(runs[site]);
        row.calls += runs[site];
        row.float_operations += times * evaluate(kernel.float_operations, sizes);
        row.int8_operations += times * evaluate(kernel.int8_operations, sizes);
        row.bytes += times * evaluate(kernel.bytes, sizes);
      }
    }
  }

  fh_entry entry_; ///< The entry with its real code.
  const Profiler& owner_;
  std::span<const fh_launch_site> sites_;
  std::thread::id caller_ = std::this_thread::get_id();
  std::mutex mutex_;
  std::deque<Lane> lanes_; ///< the caller's first
};

Profiler::Profiler(const fh_model& model, const fh_launch_table& launches, bool keeps_tracks)
    : model_(model), entries_(model.entries, model.entries + model.entry_count), launches_(launches),
      keeps_tracks_(keeps_tracks), origin_(seconds_now()) {
  model_.entries = entries_.data();
}

Profiler::~Profiler() = default;

void Profiler::record(const std::string& name, const fh_entry& entry, const std::function<void()>& work) {
  if (recordings_.empty() || recordings_.back()->name != name)
    recordings_.push_back(std::make_unique<Recording>(name, entry, *this));
  recordings_.back()->stand_in(entries_.at(&entry - entries_.data()), work);
}

std::vector<Profile> Profiler::finish() {
  std::vector<Profile> profiles;
  for (const auto& recording : std::exchange(recordings_, {})) profiles.push_back(recording->finish());
  return profiles;
}

} // namespace fh::host
