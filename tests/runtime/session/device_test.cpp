// Tests the runtime's GPU code against ptxsim, which stands in for the CUDA driver.
#include "runtime/session/session.h"
#include "tests/ptxsim/ptxsim.h"
#include "tests/runtime/session/gpu_toy.h"
#include "tests/support/catch.h"

#include <cstring>
#include <dlfcn.h>
#include <numeric>
#include <thread>

namespace fh::host {
namespace {

using test::contains;
using test::gpu_toy;
using Integers = std::vector<int32_t>;

Weights toy_weights() {
  const auto pages = std::make_shared<Pages>(sizeof test::gpu_toy_weights, "the weights");
  std::memcpy(pages->data(), test::gpu_toy_weights, sizeof test::gpu_toy_weights);
  return {pages, pages->data()};
}

Integers call(Session& session, const char* entry, const Integers& x) {
  const Tensor y = session.call(entry, {{"x", "i32", {std::ssize(x)}, std::as_bytes(std::span(x))}}).at(0);
  return {y.values<int32_t>().begin(), y.values<int32_t>().end()};
}

Integers counting(int64_t count, int32_t first) {
  Integers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

std::span<int32_t> state_of(Session& session) {
  return {reinterpret_cast<int32_t*>(session.state().data()), 2};
}

/// Returns the driver's counters, and resets them.
PtxsimCounters take_counters() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  REQUIRE(driver != nullptr);
  PtxsimCounters counters{};
  REQUIRE(reinterpret_cast<decltype(&ptxsimGetCounters)>(dlsym(driver, "ptxsimGetCounters"))(nullptr,
                                                                                             &counters) == 0);
  REQUIRE(reinterpret_cast<decltype(&ptxsimResetCounters)>(dlsym(driver, "ptxsimResetCounters"))() == 0);
  return counters;
}

/// Sets one of ptxsim's environment variables until the end of the scope.
struct Switch {
  Switch(const char* name, const char* value) : name(name) { setenv(name, value, 1); }
  Switch(const Switch&) = delete;
  Switch& operator=(const Switch&) = delete;
  ~Switch() { unsetenv(name); }
  const char* name;
};

TEST_CASE("a call is one graph launch, and moves only its own bytes") {
  Session session(gpu_toy, toy_weights());
  for (const uint32_t n : {200, 3, 201, 70'000, 2}) {
    take_counters();
    CHECK(call(session, "shift", counting(n, 5)) == counting(n, 1075));
    const PtxsimCounters counters = take_counters();
    CHECK(counters.graph_launches == 1);
    CHECK(counters.launches == 2);
    CHECK(counters.bytes_to_host == uint64_t{4} * n);
    CHECK(counters.bytes_to_device <= 256U + (4 * n));
  }
  CHECK(call(session, "shift", {}).empty());
}

TEST_CASE("a size of 1 takes its own variant") {
  Session session(gpu_toy, toy_weights());
  for (int round = 0; round < 2; ++round) {
    CHECK(call(session, "shift", {5}) == Integers{75});
    CHECK(call(session, "shift", {5, 6}) == Integers{1075, 1076});
  }
}

TEST_CASE("tensors too large to pin are copied directly") {
  Session session(gpu_toy, toy_weights());
  const int64_t n = test::gpu_toy_arena_bytes / 4;
  CHECK((call(session, "shift", counting(n, 0)) == counting(n, 1070)));
}

TEST_CASE("the host's pointers need no alignment, and any thread may call") {
  Session session(gpu_toy, toy_weights());
  std::array<char, 12> in{0, 1, 0, 0, 0, 2}, out{};
  out.fill(9);
  std::jthread([&] {
    session.call(require_entry(gpu_toy, "shift"), {2, -1}, std::array<const void*, 1>{&in[1]},
                 std::array<void*, 1>{&out[3]});
  }).join();
  CHECK(out == std::array<char, 12>{9, 9, 9, 1071 % 256, 1071 / 256, 0, 0, 1072 % 256, 1072 / 256, 0, 0, 9});
}

TEST_CASE("loops follow their counts, through more graphs than are kept") {
  Session session(gpu_toy, toy_weights());
  uint32_t hash = 0;
  take_counters();
  for (const int64_t period : {3, 23})
    for (int64_t step = 0; step < 50; ++step) {
      const int64_t iterations = step % period;
      session.call("mix", {}, {{"iterations", iterations}});
      for (int64_t i = 0; i < 2 * iterations; ++i) hash = (3 * hash) + (10 * (i / 2)) + (i % 2);
    }
  const PtxsimCounters counters = take_counters();
  CHECK(counters.graph_launches == 100);
  CHECK(counters.bytes_to_host == 0);
  CHECK(static_cast<uint32_t>(state_of(session)[1]) == hash);
}

TEST_CASE("the state crosses only when it is asked for") {
  Session session(gpu_toy, toy_weights());
  take_counters();
  CHECK(state_of(session)[1] == 0);
  CHECK(std::exchange(state_of(session)[0], 20) == 70);
  CHECK(take_counters().bytes_to_host == 8);
  CHECK(call(session, "shift", {1}) == Integers{21});
  const uint64_t with_state = take_counters().bytes_to_device;
  CHECK(call(session, "shift", {2}) == Integers{22});
  CHECK(take_counters().bytes_to_device == with_state - 8);

  session.call("mix", {}, {{"iterations", 2}});
  state_of(session)[0] = 30;
  session.reset_state();
  CHECK(call(session, "shift", {1}) == Integers{71});
  CHECK(state_of(session)[1] == 0);
}

TEST_CASE("contexts share a device, each with its own state and limit of blocks") {
  const Switch multiprocessors("PTXSIM_MULTIPROCESSORS", "5");
  fh_device* device = nullptr;
  REQUIRE(fh_device_open(&gpu_toy, test::gpu_toy_weights, &device, nullptr) == FH_OK);
  take_counters();
  const fh_memory no_memory{};
  std::array<fh_context, 4> contexts{};
  const std::array limits{0, 7, 9000, 1}, grids{40, 7, 5000, 3};
  for (size_t i = 0; i < contexts.size(); ++i) {
    int32_t blocks = 0;
    void* output = &blocks;
    const auto launch = [&] {
      return fh_call(&contexts[i], &require_entry(gpu_toy, "grid"), nullptr, nullptr, &output, nullptr);
    };
    REQUIRE(fh_context_init(&contexts[i], &gpu_toy, &no_memory, nullptr, nullptr) == FH_OK);
    CHECK(launch() == FH_BAD_ARGUMENT);
    REQUIRE(fh_device_attach(&contexts[i], device, limits[i], nullptr) == FH_OK);
    CHECK(launch() == FH_OK);
    CHECK(blocks == grids[i]);
  }
  CHECK(take_counters().bytes_to_device == 0);

  std::array<int32_t, 2> state{1, 2};
  CHECK(fh_device_write_state(contexts.data(), state.data(), nullptr) == FH_OK);
  CHECK(fh_device_read_state(&contexts[1], state.data(), nullptr) == FH_OK);
  CHECK(state == std::array{70, 0});
  for (fh_context& context : contexts) fh_device_detach(&context);
  fh_device_close(device);
}

TEST_CASE("Hopper alone takes its own kernels, with as many blocks as it holds") {
  fh_device_model hopper = *gpu_toy.device;
  hopper.compute_capability = FH_HOPPER;
  hopper.fallback = gpu_toy.device;
  fh_entry entry = require_entry(gpu_toy, "grid");
  std::array variants{*entry.variants, *entry.variants};
  variants[1].set = 1;
  entry.variant_count = 2;
  entry.variants = variants.data();
  fh_model model = gpu_toy;
  model.entry_count = 1;
  model.entries = &entry;
  model.device = &hopper;

  const Switch multiprocessors("PTXSIM_MULTIPROCESSORS", "5");
  for (const auto& [name, blocks] : {std::pair{"sm_80", 5 * 8}, {"sm_90", 5 * 3}, {"sm_100", 5 * 8}}) {
    const Switch device("PTXSIM_DEVICE", name);
    CHECK(Session(model, toy_weights()).call("grid", {}).at(0).values<int32_t>()[0] == blocks);
  }
}

TEST_CASE("Hopper's launches overlap, so one that does not wait fails") {
  fh_device_model hopper = *gpu_toy.device;
  hopper.compute_capability = FH_HOPPER;
  fh_model model = gpu_toy;
  model.device = &hopper;
  Session session(model, toy_weights());
  CHECK(call(session, "shift", {5}) == Integers{75});
  CHECK_THROWS_WITH(call(session, "shift", {5, 6}), contains("CUDA_ERROR_LAUNCH_FAILED (719)"));
}

TEST_CASE("a refused call does not reach the GPU") {
  Session session(gpu_toy, toy_weights());
  take_counters();
  CHECK_THROWS_WITH(session.call(require_entry(gpu_toy, "mix"), {0, 101}, {}, {}),
                    contains("size 'iterations' is 101, outside 0..100"));
  CHECK(take_counters().graph_launches == 0);
}

TEST_CASE("what an earlier call or step left hides no fault") {
  Session session(gpu_toy, toy_weights());
  SECTION("in an output") {
    CHECK(call(session, "idle", {1, 2}) == Integers{1071, 1072});
    CHECK_THROWS_WITH(call(session, "idle", {1}), contains("CUDA_ERROR_LAUNCH_FAILED (719)"));
  }
  SECTION("in the arena") {
    CHECK_THROWS_WITH(call(session, "late", {1}), contains("CUDA_ERROR_ILLEGAL_ADDRESS (700)"));
  }
}

TEST_CASE("a GPU that will not do is explained") {
  fh_device_model device = *gpu_toy.device;
  fh_model model = gpu_toy;
  model.device = &device;
  const auto refuses = [&](const std::string& words) {
    CHECK_THROWS_WITH(Session(model, toy_weights()), contains(words));
  };
  SECTION("no device") {
    const Switch none("PTXSIM_DEVICE", "none");
    refuses("the driver finds none: CUDA_ERROR_NO_DEVICE");
    CHECK_NOTHROW(Session(model, nullptr)); // as for packing
  }
  SECTION("an old driver") {
    const Switch old("PTXSIM_DRIVER_VERSION", "12020");
    device.driver_version = 12030;
    refuses("driver is too old: it is for CUDA 12.2, and the model needs 12.3");
  }
  SECTION("an old GPU") {
    const Switch old("PTXSIM_DEVICE", "sm_80");
    device.compute_capability = 90;
    refuses("is sm_80, and the model was compiled for sm_90");
  }
  SECTION("a GPU after Hopper") {
    const Switch next("PTXSIM_DEVICE", "sm_100");
    CHECK_NOTHROW(Session(model, toy_weights()));
    device.compute_capability = FH_HOPPER;
    refuses("too new: ptxsim sm_100 is sm_100, and the model was compiled for sm_90 alone");
  }
  SECTION("bad PTX") {
    device.ptx = ".version 7.0\n.target sm_80\n.address_size 64\n.entry add() { frobnicate; }";
    refuses("kernels do not load: CUDA_ERROR_INVALID_PTX (218): ");
    refuses("frobnicate");
  }
  SECTION("too little shared memory") {
    const fh_kernel greedy{"grid", 1, 1, 1, 1 << 20};
    device.kernel_count = 1;
    device.kernels = &greedy;
    refuses("cannot give kernel 'grid' 1048576 bytes of shared memory");
  }
  SECTION("too little memory") {
    const Switch small("PTXSIM_MEMORY", "8388608");
    refuses("the weights, the state and the arena: 41 MiB are needed, and 8 MiB are free");
  }
}

TEST_CASE("after a call that finds no room, smaller ones still run") {
  const Switch small("PTXSIM_MEMORY", "46137344");
  Session session(gpu_toy, toy_weights());
  CHECK(call(session, "shift", {1, 2}) == Integers{1071, 1072});
  CHECK_THROWS_WITH(call(session, "shift", Integers(1 << 20)),
                    contains("the inputs and outputs: 9 MiB are needed, and 3 MiB are free"));
  CHECK(call(session, "shift", {3, 4}) == Integers{1073, 1074});
}

} // namespace
} // namespace fh::host
