// mbarrier. The state that an arrival returns is the number of its phase.
#include "tests/ptxsim/isa/isa.h"
#include "tests/ptxsim/machine/access.h"
#include "tests/ptxsim/machine/block.h"

namespace ptxsim {
namespace {

/// After this many failed tests with no arrival in between, the block counts as hung. Its warps make far
/// fewer while they merely wait for another to run.
constexpr unsigned max_vain_tests = 1 << 16;

/// Calls `visit` for each active lane with its barrier's offset, and with the third input.
void for_each_barrier(const Step& step, Warp& warp, auto visit) {
  Access access(step.space, Use::atomic, 8, warp.active());
  read_addresses(step, warp, access);
  warp.require(step.in[2], "an operand");
  const uint64_t window = step.space == Space::generic ? window_of(Space::shared) : 0;
  for (const unsigned lane : Lanes{warp.active()}) {
    const uint64_t offset = access.address[lane] - window;
    if (offset > UINT32_MAX)
      warp.fail(lane, Status::illegal_address, {"an mbarrier must be in shared memory"});
    visit(lane, static_cast<uint32_t>(offset), (*warp.rows(step.in[2]))[lane]);
  }
}

void initialise_barrier(const Step& step, Warp& warp) {
  for_each_barrier(step, warp, [&](unsigned lane, uint32_t offset, uint32_t count) {
    warp.block().mbarriers.initialise(warp, lane, offset, count);
  });
}

void invalidate_barrier(const Step& step, Warp& warp) {
  for_each_barrier(step, warp,
                   [&](unsigned, uint32_t offset, uint32_t) { warp.block().mbarriers.invalidate(offset); });
}

void expect_bytes(const Step& step, Warp& warp) {
  for_each_barrier(step, warp, [&](unsigned lane, uint32_t offset, uint32_t bytes) {
    warp.block().mbarriers.at(warp, lane, offset).expect_bytes(bytes);
  });
}

template <bool Drops>
void arrive_at_barrier(const Step& step, Warp& warp) {
  MemoryBarriers& barriers = warp.block().mbarriers;
  const MemoryBarrier* released = nullptr;
  Row phases{};
  for_each_barrier(step, warp, [&](unsigned lane, uint32_t offset, uint32_t count) {
    MemoryBarrier& barrier = barriers.at(warp, lane, offset);
    if (std::exchange(released, &barrier) != &barrier) barrier.release(warp);
    phases[lane] = barrier.arrive(warp, lane, count, Drops);
  });
  barriers.vain_tests = 0;
  warp.write(step.out[0], phases);
  warp.write(step.out[0] + 1, {});
}

/// The lane's unfinished `cp.async` now end with an arrival. The third input says whether it is an extra one.
void arrive_after_copies(const Step& step, Warp& warp) {
  for_each_barrier(step, warp, [&](unsigned lane, uint32_t offset, uint32_t extra) {
    MemoryBarrier& barrier = warp.block().mbarriers.at(warp, lane, offset);
    if (extra) barrier.expect_arrival();
    MemoryBarrier::Delivery delivery{.line = step.line, .bulk = false};
    std::erase_if(warp.copies, [&](const Warp::PendingCopy& copy) {
      if (copy.lane == lane) delivery.targets.push_back({copy.offset, copy.size});
      return copy.lane == lane;
    });
    barrier.deliveries.push_back(std::move(delivery));
  });
}

void test_barrier(const Step& step, Warp& warp) {
  MemoryBarriers& barriers = warp.block().mbarriers;
  Row answers{};
  Mask refused = 0;
  std::optional<std::pair<uint32_t, uint32_t>> asked;
  bool over = false;
  for_each_barrier(step, warp, [&](unsigned lane, uint32_t offset, uint32_t phase) {
    if (const std::pair question{offset, phase}; std::exchange(asked, question) != question) {
      MemoryBarrier& barrier = barriers.at(warp, lane, offset);
      over = barrier.test(warp, phase % 2);
      if (!over && ++barriers.vain_tests > max_vain_tests)
        warp.fail(lane, Status::launch_timeout, {"the mbarrier never completes: ", barrier.describe()});
    }
    set_lane(&answers, lane, over);
    if (!over) refused |= lane_bit(lane);
  });
  warp.write(step.out[0], answers);
  warp.yield(refused);
}

template <Handler Run>
void lower_with_count(Instruction& in) {
  in.expect_operands(2);
  emit_access(in.build, Run, in.address(0, in.space()), {}, {in.source(1, b32)});
}

template <Handler Run>
void lower_without_count(Instruction& in) {
  in.expect_operands(1);
  emit_access(in.build, Run, in.address(0, in.space()), {}, {in.build.constant(!in.has("noinc"))});
}

void lower_arrival(Instruction& in) {
  const bool expects = in.has("expect_tx"), counted = !expects && in.operand_count() == 3;
  in.expect_operands(2 + expects + counted);
  if (expects || (counted && !in.has("noComplete"))) in.need(hopper);
  const Address address = in.address(1, in.space());
  if (expects) emit_access(in.build, expect_bytes, address, {}, {in.source(2, b32)});
  emit_access(in.build, in.has("arrive_drop") ? arrive_at_barrier<true> : arrive_at_barrier<false>, address,
              {in.destination(0, b64)}, {counted ? in.source(2, b32) : in.build.constant(1)});
}

void lower_test(Instruction& in) {
  const bool may_have_time_limit = in.has("try_wait");
  in.expect_operands(3 + (may_have_time_limit && in.operand_count() > 3));
  emit_access(in.build, test_barrier, in.address(1, in.space()), {in.destination(0, pred)},
              {in.source(2, in.has("parity") ? b32 : b64).low()});
}

} // namespace

void add_mbarrier_forms(Forms& forms) {
  forms.add({{"mbarrier init", lower_with_count<initialise_barrier>},
             {"mbarrier inval", lower_without_count<invalidate_barrier>},
             {"mbarrier expect_tx relaxed? cta|cluster?", lower_with_count<expect_bytes>, hopper_async},
             {"mbarrier arrive|arrive_drop expect_tx|noComplete? release? cta|cluster?", lower_arrival},
             {"mbarrier test_wait parity? acquire? cta|cluster?", lower_test},
             {"mbarrier try_wait parity? acquire? cta|cluster?", lower_test, hopper},
             {"cp async mbarrier arrive noinc?", lower_without_count<arrive_after_copies>}},
            "shared|shared::cta|shared::cluster? b64");
}

} // namespace ptxsim
