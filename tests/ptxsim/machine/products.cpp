#include "tests/ptxsim/machine/products.h"

#include "tests/ptxsim/machine/block.h"

namespace ptxsim {

void Products::start(const Kernel& kernel) {
  registers_.assign(kernel.products.empty() ? 0 : kernel.undefined.size(), {});
  pending_.clear();
  completed_ = groups_ = fences_ = 0;
}

void Products::refuse(const Register& state, const char* action, const Warp& warp) const {
  warp.fail(first_lane(warp.active()), Status::launch_failed,
            {"wgmma not waited for: this ", action, state.columns != 0 ? " the sums" : " the A registers",
             " of the wgmma at line ", pending_[state.product - completed_ - 1].line});
}

void Products::observe(const Step& step, const Warp& warp) {
  const bool copies = step.flow == Flow::copied;
  for (const RowId row : std::span(step.in).first(step.inputs)) {
    Register& state = registers_[row];
    if (state.columns == 0) continue;
    if (in_flight(state) && copies) return void(registers_[step.out[0]] = state);
    if (in_flight(state)) refuse(state, "reads", warp);
    if (!copies) state.fences = fences_;
  }
  for (const RowId row : std::span(step.out).first(step.outputs)) {
    if (in_flight(registers_[row])) refuse(registers_[row], "overwrites", warp);
    registers_[row] = {.fences = copies ? registers_[step.in[0]].fences : fences_};
  }
}

void Products::claim(RowId row, uint16_t columns, const Warp& warp) {
  Register& state = registers_[row];
  // Products of one shape may follow each other on the same sums, and any may share an A.
  if (in_flight(state) && state.columns != columns) refuse(state, "reuses", warp);
  if (state.fences >= fences_)
    warp.fail(0, Status::launch_failed,
              {"missing wgmma.fence: none has come since ", columns != 0 ? "the sums" : "the A registers",
               " were last touched"});
  state.product = completed_ + pending_.size();
  state.columns = columns;
}

void Products::issue(const GroupProduct& product, Lines lines, const Warp& warp) {
  begin_async_reads(warp, 0, lines);
  pending_.push_back({groups_, warp.step().line, std::move(lines)});
  for (const RowId row : product.a_registers) claim(row, 0, warp);
  for (const RowId row : product.sums) claim(row, product.columns, warp);
}

void Products::wait(uint32_t spared, const Warp& warp) {
  for (; !pending_.empty() && groups_ - pending_.front().group > spared; pending_.pop_front()) {
    end_async_reads(warp, 0, pending_.front().lines);
    ++completed_;
  }
}

void Products::finish(const Warp& warp) const {
  if (!pending_.empty())
    warp.fail(
        0, Status::launch_failed,
        {"wgmma not waited for: the warp exits while that of line ", pending_.front().line, " is in flight"});
}

void Warpgroups::start_block() {
  for (std::vector<Issue>& issues : issues_) issues.clear();
  counts_ = {};
}

void Warpgroups::issue(const Warp& warp, uint64_t a, uint64_t b) {
  std::vector<Issue>& issues = issues_[warp.index() / warps_in_group];
  const Issue own{&warp.step(), a, b};
  const uint32_t number = counts_[warp.index()]++;
  if (number == issues.size()) issues.push_back(own);
  if (const Issue& other = issues[number]; other != own)
    warp.fail(0, Status::launch_failed,
              {"divergent warpgroup: another of its warps issued the wgmma at line ", other.step->line,
               " with the descriptors ", Hex{other.a}, " and ", Hex{other.b}});
}

void Warpgroups::finish_block(std::span<const Warp> warps) const {
  for (unsigned index = 0; index < round_up(warps.size(), warps_in_group); ++index)
    if (const std::vector<Issue>& issues = issues_[index / warps_in_group]; counts_[index] != issues.size())
      warps[index - (index % warps_in_group)].fail(0, Status::launch_failed,
                                                   {"divergent warpgroup: warp ", index,
                                                    " never issues the wgmma at line ",
                                                    issues[counts_[index]].step->line});
}

} // namespace ptxsim
