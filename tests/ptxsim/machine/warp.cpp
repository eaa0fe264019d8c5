#include "tests/ptxsim/machine/warp.h"

#include "tests/ptxsim/machine/block.h"

#include <limits>

namespace ptxsim {
namespace {

constexpr uint32_t nowhere = std::numeric_limits<uint32_t>::max();

constexpr Row lane_bits = [] {
  Row bits{};
  for (unsigned lane = 0; lane < warp_size; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

} // namespace

void Warp::start(Block& block, unsigned index, Mask lanes) {
  block_ = &block;
  steps_ = block.kernel().steps.data();
  index_ = index;
  active_ = alive_ = lanes;
  pc_ = 0;
  at_barrier = false;
  others_.clear();
  copies.clear();
  stores.clear();
  committed = committed_stores = {};
  products.start(block.kernel());
}

void Warp::run() {
  uint64_t instructions = 0;
  for (suspended_ = false; alive_ != 0 && !suspended_;) {
    choose_path();
    while (pc_ < stop_) {
      const Step& step = steps_[pc_++];
      instructions += step.ends_instruction ? std::popcount(active_) : 0;
      if (step.watched) products.observe(step, *this);
      step.run(step, *this);
    }
  }
  block_->counters().instructions += instructions;
  if (alive_ == 0) finish();
}

void Warp::finish() const {
  products.finish(*this);
  if (!stores.empty())
    fail(stores.front().lane, Status::launch_failed,
         {"bulk copy not waited for: the thread exits while that of line ", stores.front().line,
          " reads shared memory"});
}

bool Warp::wake(Path::State state) {
  bool any = false;
  for (Path& path : others_)
    if (path.state == state) {
      path.state = Path::ready;
      any = true;
    }
  return any;
}

void Warp::choose_path() {
  stop_ = nowhere;
  if (others_.empty()) return;
  if (active_) others_.push_back({pc_, active_, Path::ready});
  active_ = 0;
  const auto is_ready = [](const Path& path) { return path.state == Path::ready; };
  if (std::none_of(others_.begin(), others_.end(), is_ready) && wake(Path::yielding)) return suspend();
  pc_ = nowhere;
  for (const Path& path : others_)
    if (is_ready(path)) pc_ = std::min(pc_, path.pc);
  if (pc_ == nowhere) {
    const Path &stuck = others_.front(), &other = others_.back();
    pc_ = stuck.pc + 1;
    fail(first_lane(stuck.lanes), Status::launch_failed,
         {"divergent barrier: lanes ", Hex{stuck.lanes}, " of the warp wait here, and lanes ",
          Hex{other.lanes}, " at line ", steps_[other.pc].line});
  }
  std::erase_if(others_, [&](const Path& path) {
    if (!is_ready(path)) return false;
    if (path.pc == pc_)
      active_ |= path.lanes;
    else
      stop_ = std::min(stop_, path.pc);
    return path.pc == pc_;
  });
}

void Warp::branch(Mask lanes, uint32_t target) {
  if (lanes == 0) return;
  if (target < pc_ && block_->count_iteration(*this)) suspend();
  if (lanes == active_) {
    pc_ = target;
    return;
  }
  others_.push_back({target, lanes, Path::ready});
  active_ &= ~lanes;
  stop_ = 0;
}

void Warp::exit() {
  alive_ &= ~active_;
  active_ = stop_ = 0;
  // Nobody waits for a lane that has exited.
  wake(Path::waiting);
}

void Warp::collect() {
  std::erase_if(others_, [&](const Path& path) {
    if (path.pc == pc_ - 1) active_ |= path.lanes;
    return path.pc == pc_ - 1;
  });
}

void Warp::await(Mask members) {
  if ((members & alive_ & ~active_) == 0) return;
  others_.push_back({pc_ - 1, active_, Path::waiting});
  active_ = stop_ = 0;
}

void Warp::yield(Mask lanes) {
  if (lanes == 0) return;
  others_.push_back({pc_, lanes, Path::yielding});
  active_ &= ~lanes;
  stop_ = 0;
}

void Warp::suspend() {
  suspended_ = true;
  stop_ = 0;
}

Mask Warp::holds(RowId predicate) const {
  const Row& values = *rows(predicate);
  Mask lanes = 0;
  for (unsigned lane = 0; lane < warp_size; ++lane) lanes |= values[lane] & lane_bits[lane];
  return lanes;
}

uint32_t Warp::uniform(RowId row) const {
  require(row, "an operand");
  const Row& values = *rows(row);
  const uint32_t value = values[first_lane(active_)];
  for (const unsigned lane : Lanes{active_})
    if (values[lane] != value)
      fail(lane, Status::launch_failed, {"divergent barrier: the lanes' operands differ"});
  return value;
}

void Warp::write_some(RowId row, const Row& values, Mask undefined) {
  Row blend = frame.rows[row];
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    const uint32_t fresh = values[lane];
    blend[lane] = active_ & lane_bits[lane] ? fresh : blend[lane];
  }
  frame.rows[row] = blend;
  frame.undefined[row] = (frame.undefined[row] & ~active_) | (undefined & active_);
}

Mask Warp::propagate(const Step& step, Mask tainted) const {
  if (step.flow == Flow::if_selected) {
    const Mask first = holds(step.in[2]);
    return undefined(step.in[2]) | (first & undefined(step.in[0])) | (~first & undefined(step.in[1]));
  }
  if (step.flow == Flow::if_any)
    for (unsigned i = 0; i < step.inputs; ++i)
      if (const bool is_register = block_->kernel().undefined[step.in[i]]; is_register)
        tainted &= undefined(step.in[i]);
  return tainted;
}

void Warp::fail(unsigned lane, Status status, Message message) const {
  ptxsim::fail(status, {join(message), "\n", block_->describe(thread(lane), step().line)});
}

void Warp::fail_undefined(Mask lanes, const char* role) const {
  fail(first_lane(lanes), Status::launch_failed, {role, " comes from an uninitialised register"});
}

} // namespace ptxsim
