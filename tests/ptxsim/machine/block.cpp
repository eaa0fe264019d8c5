#include "tests/ptxsim/machine/block.h"

#include <cfenv>
#include <cstring>
#include <utility>

namespace ptxsim {
namespace {

constexpr uint64_t iterations_per_time_slice = 4096;

Dim3 unflatten(uint64_t index, const Dim3& size) {
  return {static_cast<uint32_t>(index % size[0]), static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

std::string spell(const Dim3& index) { return join({"(", index[0], ", ", index[1], ", ", index[2], ")"}); }

/// Sets the default floating-point environment for a while, since the calling program may flush subnormals or
/// round otherwise.
class DefaultFloatingPoint {
public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

private:
  std::fenv_t saved_{};
};

Frame take_last(std::vector<Frame>& frames) {
  if (frames.empty()) return {};
  Frame frame = std::move(frames.back());
  frames.pop_back();
  return frame;
}

} // namespace

void Block::run(const Launch& launch, const Schedule& schedule, KernelRecord& record) {
  const DefaultFloatingPoint environment;
  launch_ = &launch;
  schedule_ = schedule;
  record_ = &record;
  ++counters().launches;
  overlap.start_kernel(launch);

  while (!ready_.empty()) stale_.push_back(take_last(ready_));
  for (Warp& warp : warps_) warp.frame = {}; // A fault may have left frames in the warps.
  parameters = Region(launch.arguments.size());
  std::copy(launch.arguments.begin(), launch.arguments.end(), parameters.data());
  parameters.set(0, parameters.size(), Region::State::written);
  shared = Region(kernel().dynamic_shared_offset + launch.dynamic_shared_bytes);
  shared.set(0, kernel().dynamic_shared_offset, Region::State::closed);

  thread_indices_.resize(volume(launch.block));
  for (unsigned i = 0; i < thread_indices_.size(); ++i) thread_indices_[i] = unflatten(i, launch.block);
  const uint64_t blocks = volume(launch.grid);
  for (uint64_t i = 0; i < blocks; ++i) {
    index_ = unflatten(schedule.reversed ? blocks - 1 - i : i, launch.grid);
    run_block();
  }
  overlap.finish_kernel();
}

void Block::prepare_shared() {
  for (const auto [offset, bytes] : kernel().shared_variables)
    shared.set(offset, bytes, Region::State::unwritten);
  shared.set(kernel().dynamic_shared_offset, launch_->dynamic_shared_bytes, Region::State::unwritten);
  races.start_block(shared.size());
}

void Block::run_block() {
  const unsigned threads = thread_indices_.size();
  const std::span<Warp> warps(warps_.data(), (threads + warp_size - 1) / warp_size);
  for (unsigned i = 0; i < warps.size(); ++i)
    warps[i].start(*this, i, all_lanes >> (warp_size - std::min(warp_size, threads - i * warp_size)));
  prepare_shared();
  barriers.start_block(warps, threads, races.ordering);
  mbarriers.start_block();
  warpgroups.start_block();
  overlap.start_block();
  iterations_ = 0;

  for (bool progress = true; std::exchange(progress, false);) {
    for (unsigned i = 0; i < warps.size(); ++i) {
      Warp& warp = warps[schedule_.reversed ? warps.size() - 1 - i : i];
      if (warp.alive() == 0 || warp.at_barrier) continue;
      if (warp.frame.rows.empty()) equip(warp);
      warp.run();
      progress = true;
      if (warp.alive() != 0) continue;
      ready_.push_back(std::exchange(warp.frame, {}));
      barriers.notice_exit();
    }
  }
  for (const Warp& warp : warps)
    if (warp.alive() != 0)
      warp.fail(first_lane(warp.alive()), Status::launch_failed,
                {"divergent barrier: the other threads never arrive"});
  mbarriers.finish_block(warps.front());
  warpgroups.finish_block(warps);
  barriers.finish_block();
  overlap.finish_block();
}

void Block::equip(Warp& warp) {
  const bool prepared = !ready_.empty();
  Frame& frame = warp.frame = take_last(prepared ? ready_ : stale_);
  if (!prepared) {
    frame.rows.resize(std::max(frame.rows.size(), kernel().undefined.size() + 1));
    frame.local = Region(round_up(kernel().local_bytes, line_bytes) * warp_size);
    fill_uniform_rows(frame);
  }
  frame.undefined = kernel().undefined;
  frame.local.set(0, frame.local.size(), Region::State::unwritten);
  ThreadPlace place{.launch = launch_, .block = index_};
  for (const unsigned lane : Lanes{warp.alive()}) {
    place.thread = thread_indices_[warp.thread(lane)];
    place.lane = lane;
    for (const auto [row, value] : kernel().specials) frame.rows[row][lane] = value(place);
  }
}

void Block::fill_uniform_rows(Frame& frame) const {
  for (const auto [row, value] : kernel().constants) frame.rows[row].fill(value);
  for (const auto [row, source] : kernel().arguments) {
    uint32_t value = 0;
    std::memcpy(&value, &launch_->arguments[source.offset], source.bytes);
    frame.rows[row].fill(value);
  }
}

bool Block::count_iteration(const Warp& warp) {
  if (++iterations_ > schedule_.max_iterations)
    warp.fail(first_lane(warp.active()), Status::launch_timeout,
              {"the block still loops after ", schedule_.max_iterations, " iterations"});
  return iterations_ % iterations_per_time_slice == 0;
}

void Block::count_conflicts(uint32_t line, unsigned conflicts) {
  if (conflicts == 0) return;
  counters().bank_conflicts += conflicts;
  record_->conflicts[line] += conflicts;
}

std::string Block::describe_thread(unsigned thread) const {
  if (thread >= warp_size * warp_size) return "a copy for an mbarrier";
  return "thread " + spell(thread_indices_[thread]);
}

std::string Block::describe(unsigned thread, unsigned line) const {
  std::string_view text = *kernel().text;
  for (unsigned i = 1; i < line; ++i) text.remove_prefix(text.find('\n') + 1);
  text = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return join({"  in kernel ", kernel().name, ", block ", spell(index_), ", ", describe_thread(thread),
               "\n  at line ", line, ": ", text});
}

} // namespace ptxsim
