// What the lanes of a warp do together: shuffles, votes, matches and reductions.
#include "tests/ptxsim/isa/isa.h"
#include "tests/ptxsim/machine/block.h"

namespace ptxsim {
namespace {

void await_mask(const Step& step, Warp& warp) {
  warp.collect();
  warp.require(step.in[0], "the member mask");
  const Row& masks = *warp.rows(step.in[0]);
  Mask members = 0;
  for (const unsigned lane : Lanes{warp.active()}) {
    if (!(masks[lane] & lane_bit(lane)))
      warp.fail(lane, Status::launch_failed,
                {"divergent barrier: the lane is not in its mask ", Hex{masks[lane]}});
    members |= masks[lane];
  }
  warp.await(members);
}

/// Every handler below has the member mask as its first input.
Mask members_of(const Step& step, const Warp& warp, unsigned lane) {
  return (*warp.rows(step.in[0]))[lane] & warp.active();
}

/// Emits a handler that takes the last operand, and then the given inputs.
void emit_collective(Instruction& in, Handler run, const Values& outputs, Values inputs) {
  inputs.insert(inputs.begin(), in.source(in.operand_count() - 1, b32));
  in.build.emit(await_mask, {}, {inputs[0]});
  in.build.emit(run, outputs, inputs);
}

void synchronise(const Step& step, Warp& warp) {
  Ordering& ordering = warp.block().races.ordering;
  for (Mask rest = warp.active(); rest != 0;) {
    const Mask members = members_of(step, warp, first_lane(rest));
    if (members == warp.alive()) return ordering.order_warp(warp.index());
    ordering.order_lanes(warp.index(), members);
    rest &= ~members;
  }
}

void lower_synchronise(Instruction& in) {
  in.expect_operands(1);
  emit_collective(in, synchronise, {}, {});
}

/// Chooses the first member.
void elect(const Step& step, Warp& warp) {
  Row leaders{}, chosen{};
  for (const unsigned lane : Lanes{warp.active()}) {
    leaders[lane] = first_lane(members_of(step, warp, lane));
    set_lane(&chosen, lane, leaders[lane] == lane);
  }
  warp.write(step.out[0], leaders);
  warp.write(step.out[1], chosen);
}

void lower_elect(Instruction& in) {
  in.expect_operands(2);
  const std::span<const Operand> results = in.items(0, 2);
  emit_collective(in, elect, {in.destination(results[0], b32), in.destination(results[1], pred)}, {});
}

enum class Shuffle : uint8_t { up, down, butterfly, index };

/// A lane that reads from one outside the member mask gets an undefined value.
template <Shuffle Mode>
void shuffle(const Step& step, Warp& warp) {
  warp.require(step.in[2], "the source lane");
  warp.require(step.in[3], "the segment");
  const Row &values = *warp.rows(step.in[1]), &choices = *warp.rows(step.in[2]),
            &limits = *warp.rows(step.in[3]);
  const Mask defined = ~warp.undefined(step.in[1]);
  Row result, in_range;
  Mask undefined = 0;
  for (int lane = 0; lane < static_cast<int>(warp_size); ++lane) {
    const int b = choices[lane] & 31, segment = limits[lane] >> 8 & 31;
    const int first = lane & segment, limit = first | (limits[lane] & 31 & ~segment);
    const int wanted =
        std::array{lane - b, lane + b, lane ^ b, first | (b & ~segment)}[static_cast<int>(Mode)];
    const bool valid = Mode == Shuffle::up ? wanted >= limit : wanted <= limit;
    const int source = valid ? wanted : lane;
    result[lane] = values[source];
    set_lane(&in_range, lane, valid);
    undefined |= (~(members_of(step, warp, lane) & defined) >> source & 1) << lane;
  }
  warp.write(step.out[0], result, undefined);
  if (step.outputs == 2) warp.write(step.out[1], in_range);
}

/// Reads a first operand of the form `d` or `d|p`.
Values results_of(Instruction& in) {
  const std::span<const Operand> items = in.items(0, in.operand(0).kind == Operand::pair ? 2 : 1);
  Values results{in.destination(items[0], b32)};
  if (items.size() == 2) results.push_back(in.destination(items[1], pred));
  return results;
}

template <Shuffle Mode>
void lower_shuffle(Instruction& in) {
  in.expect_operands(5);
  emit_collective(in, shuffle<Mode>, results_of(in),
                  {in.source(1, b32), in.source(2, b32), in.source(3, b32)});
}

/// Computes a lane's result from the values of the lanes in its member mask.
using Fold = uint32_t (*)(const Row& values, Mask members, unsigned lane);

template <Fold Function>
void fold(const Step& step, Warp& warp) {
  warp.require(step.in[1], "an operand");
  Row result{};
  for (const unsigned lane : Lanes{warp.active()})
    result[lane] = Function(*warp.rows(step.in[1]), members_of(step, warp, lane), lane);
  warp.write(step.out[0], result);
}

template <Fold Function>
void lower_fold(Instruction& in) {
  in.expect_operands(3);
  emit_collective(in, fold<Function>, {in.destination(0, in.type())},
                  {in.source(1, in.has("vote") ? pred : b32)});
}

Mask lanes_with(const Row& values, uint32_t wanted) {
  Mask lanes = 0;
  for (unsigned lane = 0; lane < warp_size; ++lane) lanes |= Mask{values[lane] == wanted} << lane;
  return lanes;
}

uint32_t ballot(const Row& values, Mask members, unsigned /*lane*/) {
  return members & ~lanes_with(values, 0);
}
uint32_t matching(const Row& values, Mask members, unsigned lane) {
  return members & lanes_with(values, values[lane]);
}
uint32_t vote_any(const Row& values, Mask members, unsigned lane) {
  return ballot(values, members, lane) ? ~0U : 0;
}
uint32_t vote_all(const Row& values, Mask members, unsigned lane) {
  return ballot(values, members, lane) == members ? ~0U : 0;
}
uint32_t vote_uniform(const Row& values, Mask members, unsigned lane) {
  return matching(values, members, lane) == members ? ~0U : 0;
}

template <auto Combine>
uint32_t reduce(const Row& values, Mask members, unsigned lane) {
  uint32_t result = values[lane];
  for (const unsigned other : Lanes{members & ~lane_bit(lane)}) result = Combine(result, values[other]);
  return result;
}

uint32_t sum_of(uint32_t a, uint32_t b) { return a + b; }
uint32_t and_of(uint32_t a, uint32_t b) { return a & b; }
uint32_t or_of(uint32_t a, uint32_t b) { return a | b; }
uint32_t xor_of(uint32_t a, uint32_t b) { return a ^ b; }
template <class T>
T min_of(T a, T b) {
  return std::min(a, b);
}
template <class T>
T max_of(T a, T b) {
  return std::max(a, b);
}

void active_mask(const Step& step, Warp& warp) {
  Row result;
  result.fill(warp.active());
  warp.write(step.out[0], result);
}

void lower_active_mask(Instruction& in) {
  in.expect_operands(1);
  in.build.emit(active_mask, {in.destination(0, b32)}, {});
}

} // namespace

void await_warp(Builder& build) {
  const Handler run = [](const Step&, Warp& warp) {
    warp.collect();
    warp.await(all_lanes);
  };
  build.emit(run, {}, {});
}

void join_warp(Warp& warp) {
  if (warp.active() != all_lanes)
    warp.fail(first_lane(warp.active()), Status::launch_failed,
              {"divergent barrier: only lanes ", Hex{warp.active()}, " of the warp take part"});
  warp.block().races.ordering.order_warp(warp.index());
}

void add_collective_forms(Forms& forms) {
  forms.add({{"bar warp", lower_synchronise},
             {"elect", lower_elect, hopper_async},
             {"shfl up b32", lower_shuffle<Shuffle::up>},
             {"shfl down b32", lower_shuffle<Shuffle::down>},
             {"shfl bfly b32", lower_shuffle<Shuffle::butterfly>},
             {"shfl idx b32", lower_shuffle<Shuffle::index>},
             {"vote all pred", lower_fold<vote_all>},
             {"vote any pred", lower_fold<vote_any>},
             {"vote uni pred", lower_fold<vote_uniform>},
             {"vote ballot b32", lower_fold<ballot>},
             {"match any b32", lower_fold<matching>},
             {"redux add u32|s32", lower_fold<reduce<sum_of>>},
             {"redux min u32", lower_fold<reduce<min_of<uint32_t>>>},
             {"redux min s32", lower_fold<reduce<min_of<int32_t>>>},
             {"redux max u32", lower_fold<reduce<max_of<uint32_t>>>},
             {"redux max s32", lower_fold<reduce<max_of<int32_t>>>},
             {"redux and b32", lower_fold<reduce<and_of>>},
             {"redux or b32", lower_fold<reduce<or_of>>},
             {"redux xor b32", lower_fold<reduce<xor_of>>}},
            "sync");
  forms.add({{"activemask b32", lower_active_mask}});
}

} // namespace ptxsim
