// Branches, and waits within a block and between kernels.
// Guards and calls are lowered with the function around them.
#include "tests/ptxsim/isa/isa.h"
#include "tests/ptxsim/machine/block.h"

namespace ptxsim {
namespace {

void lower_branch(Instruction& in) {
  in.expect_operands(1);
  in.build.jump(in.symbol(in.operand(0), Symbol::label).target);
}

bool is_case(uint32_t index, uint32_t wanted) { return index == wanted; }

void index_out_of_range(const Step& /*step*/, Warp& warp) {
  warp.fail(first_lane(warp.active()), Status::launch_failed, {"the index is past the last branch target"});
}

void lower_indexed_branch(Instruction& in) {
  in.expect_operands(2);
  const Value index = in.source(0, b32);
  uint32_t number = 0;
  for (const Operand& target : in.symbol(in.operand(1), Symbol::label).statement->operands)
    in.build.jump_if(in.build.apply(lanewise<is_case>, {index, in.build.constant(number++)}), true,
                     in.symbol(target, Symbol::label).target);
  in.build.emit(index_out_of_range, {}, {});
}

void lower_return(Instruction& in) {
  in.expect_operands(0);
  if (in.has("ret") && in.scope.return_label) return in.build.jump(*in.scope.return_label);
  in.build.exit();
}

void trap(const Step& /*step*/, Warp& warp) {
  warp.fail(first_lane(warp.active()), Status::launch_failed, {"trap"});
}

/// The step's inputs are the barrier, its count of threads, and a predicate to count.
template <bool Waits>
void arrive(const Step& step, Warp& warp) {
  warp.require(step.in[2], "the predicate");
  const uint32_t votes = std::popcount(warp.holds(step.in[2]) & warp.active());
  const bool aligned = step.immediate;
  warp.block().barriers.arrive(warp,
                               {warp.uniform(step.in[0]), warp.uniform(step.in[1]), votes, Waits, aligned});
}

enum class Tally : uint8_t { count, all, any };

void read_tally(const Step& step, Warp& warp) {
  const uint32_t votes = warp.barrier_votes;
  const auto tally = static_cast<Tally>(step.immediate);
  const bool holds = tally == Tally::all ? votes == warp.barrier_threads : votes != 0;
  Row result;
  result.fill(tally == Tally::count ? votes : -uint32_t{holds});
  warp.write(step.out[0], result);
}

void lower_barrier(Instruction& in) {
  const size_t reduces = in.has("red");
  const bool counted = in.has("arrive") || in.operand_count() > 1 + 2 * reduces;
  in.expect_operands(1 + counted + 2 * reduces);
  const Value zero = in.build.constant(0);
  const Values inputs{in.source(reduces, b32), counted ? in.source(reduces + 1, b32) : zero,
                      reduces ? in.source(in.operand_count() - 1, pred) : zero};
  await_warp(in.build);
  in.build.emit(in.has("arrive") ? arrive<false> : arrive<true>, {}, inputs,
                in.has("bar") || in.has("aligned"));
  if (reduces) in.build.emit(read_tally, {in.destination(0, in.type())}, {}, in.which({"popc", "and", "or"}));
}

void wait_for_earlier(const Step& /*step*/, Warp& warp) { warp.block().overlap.wait(warp); }
void launch_dependents(const Step& /*step*/, Warp& warp) { warp.block().overlap.launch_dependents(warp); }

} // namespace

void lower_nothing(Instruction& in) {
  in.build.emit([](const Step&, Warp&) {}, {}, {});
}

void add_control_forms(Forms& forms) {
  forms.add({{"bra uni?", lower_branch},
             {"brx idx uni?", lower_indexed_branch},
             {"ret uni?", lower_return},
             {"exit", lower_return},
             {"trap", lower_step<trap>},
             {"membar cta|gl|sys", lower_nothing},
             {"fence sc|acq_rel? cta|gpu|sys", lower_nothing},
             {"prefetch global|local? L1|L2|L2::evict_last|L2::evict_normal", lower_nothing},
             {"nanosleep u32", lower_nothing},
             {"griddepcontrol wait", lower_step<wait_for_earlier>, hopper},
             {"griddepcontrol launch_dependents", lower_step<launch_dependents>, hopper}});
  for (const char* kind : {"sync|arrive", "red popc u32", "red and|or pred"})
    forms.add({{"bar cta?", lower_barrier}, {"barrier cta? aligned?", lower_barrier}}, kind);
}

} // namespace ptxsim
