// Runs a launch, one block after another, and within a block one warp after another.
#pragma once

#include "tests/ptxsim/machine/barriers.h"
#include "tests/ptxsim/machine/mbarriers.h"
#include "tests/ptxsim/machine/overlap.h"
#include "tests/ptxsim/machine/warp.h"
#include "tests/ptxsim/ptxsim.h"

namespace ptxsim {

struct Schedule {
  /// Blocks and warps run from the last to the first.
  bool reversed = false;
  /// A block counts as hung once its warps have taken this many backward branches.
  uint64_t max_iterations = 100'000'000;
};

/// What the launches of the kernels with one name have done.
struct KernelRecord {
  PtxsimCounters counters{};
  /// The bank conflicts by their line in the PTX.
  std::map<uint32_t, uint64_t> conflicts;
};

/// One object serves every block of every launch, so that its storage is allocated once.
class Block {
public:
  explicit Block(GlobalMemory& global) : global(global) {}

  void run(const Launch& launch, const Schedule& schedule, KernelRecord& record);

  const Kernel& kernel() const { return *launch_->kernel; }
  PtxsimCounters& counters() const { return record_->counters; }
  void count_conflicts(uint32_t line, unsigned conflicts);
  /// Returns true when the warp should let the others run, since it may be waiting for one of them.
  bool count_iteration(const Warp& warp);
  /// Says where a fault happened, for its message.
  std::string describe(unsigned thread, unsigned line) const;
  std::string describe_thread(unsigned thread) const;

  GlobalMemory& global;
  Region shared, parameters;
  Races races;
  Barriers barriers;
  MemoryBarriers mbarriers;
  Warpgroups warpgroups;
  Overlap overlap;

private:
  void run_block();
  void prepare_shared();
  void equip(Warp& warp);
  void fill_uniform_rows(Frame& frame) const;

  const Launch* launch_ = nullptr;
  KernelRecord* record_ = nullptr;
  Schedule schedule_;
  Dim3 index_{};
  uint64_t iterations_ = 0;
  std::vector<Dim3> thread_indices_;
  std::array<Warp, warp_size> warps_;
  /// Frames that no warp holds: those prepared for this launch, and those of earlier ones.
  std::vector<Frame> ready_, stale_;
};

} // namespace ptxsim
