#pragma once

#include "runtime/core/runtime.h"
#include "tests/runtime/core/tables.h"
#include "tests/support/catch.h"

#include <functional>
#include <vector>

namespace fh::test {

/// Runs any function as an entry's code. Catch2's assertions must stay outside it.
class TestTeam {
public:
  using Code = std::function<void(fh_worker*)>;

  explicit TestTeam(int threads) : scratch_(fh_scratch_bytes(&model, threads) / sizeof(Line)) {
    REQUIRE(fh_team_create(threads, &team_, nullptr) == FH_OK);
    const fh_memory memory{.scratch = scratch_.data()};
    REQUIRE(fh_context_init(&context_, &model, &memory, team_, nullptr) == FH_OK);
  }
  TestTeam(const TestTeam&) = delete;
  TestTeam& operator=(const TestTeam&) = delete;
  ~TestTeam() { fh_team_destroy(team_); }

  void run(const Code& code) const {
    const void* input = &code;
    REQUIRE(fh_call(&context_, &entry, nullptr, &input, nullptr, nullptr) == FH_OK);
  }

  int64_t index_of(const fh_worker* worker) const {
    return (static_cast<const Line*>(worker->scratch) - scratch_.data()) * int64_t{sizeof(Line)} /
           fh_scratch_bytes(&model, 1);
  }

private:
  struct alignas(FH_ALIGNMENT) Line {};

  static void call_input(const fh_frame* frame, fh_worker* worker) {
    (*static_cast<const Code*>(frame->inputs[0]))(worker);
  }

  static constexpr fh_tensor input{"code", FH_I8};
  static constexpr fh_entry entry{.name = "run", .code = call_input, .input_count = 1, .inputs = &input};
  static constexpr fh_model model{.abi_version = FH_ABI_VERSION, .cpu_features = "", .scratch_bytes = 200};

  std::vector<Line> scratch_;
  fh_team* team_ = nullptr;
  fh_context context_{};
};

} // namespace fh::test
