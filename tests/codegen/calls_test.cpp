// What compiled models refuse, and the floating-point mode in which they run.
#include "tests/support/catch.h"
#include "tests/support/harness/guarded_session.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/op_case.h"

#include <cfenv>
#include <ctime>

namespace fh::test {
namespace {

struct Loaded {
  explicit Loaded(const Case& source, int threads = 1)
      : instance(source), model(compile_and_load(instance.text, "native")),
        session(*model, instance.parameters, threads, Placement::at_end) {}

  Instance instance;
  std::shared_ptr<const fh_model> model;
  GuardedSession session;
};

TEST_CASE("an index that is out of range is refused, and the state stays") {
  Loaded loaded({"", {between({i32, {3}}, 0, 7)}, [](const Net& n, Tensor indices) {
                   const State counts = n.state("counts", i32, {7});
                   n.entry.write(counts, scatter_add(counts, indices, full_like(indices, 1)));
                   return indices;
                 }});
  Arrays inputs = loaded.instance.calls[0].inputs;
  loaded.session.call("main", {}, inputs);
  const RawOutputs before = loaded.session.call("state", {}, {});

  inputs.at("0").elements[2].integer = GENERATE(-1, 7, INT32_MAX);
  CHECK_THROWS_WITH(loaded.session.call("main", {}, inputs), contains("refused"));
  CHECK(loaded.session.call("state", {}, {}) == before);
}

TEST_CASE("sizes within their bounds are refused if together they overrun a cache") {
  const Body append = [](const Net& n, Tensor x) {
    return nn::remember(n, "keys", x, {n.entry, up_to("past", 9, 0), 10});
  };
  Loaded loaded({"", {{f32, {up_to("T", 4), 1, 2}}}, append, {.calls = {{{"T", 4}}}}});
  const Arrays& inputs = loaded.instance.calls[0].inputs;
  CHECK_NOTHROW(loaded.session.call("main", {{"T", 4}, {"past", 6}}, inputs));
  CHECK_THROWS_WITH(loaded.session.call("main", {{"T", 4}, {"past", 7}}, inputs), contains("refused"));
}

TEST_CASE("a write between the buffers of the arena is seen") {
  const bool was_set = std::getenv("FHC_GUARD_ARENA") != nullptr;
  setenv("FHC_GUARD_ARENA", "1", 1);
  Loaded loaded({"", {{f32, {3, 5}}}, [](Tensor x) { return cumsum(cumsum(x, 0), 1); }});
  if (!was_set) unsetenv("FHC_GUARD_ARENA");
  const Arrays& inputs = loaded.instance.calls[0].inputs;
  CHECK_NOTHROW(loaded.session.call("main", {}, inputs));

  // The first buffer follows a zone of 256 bytes. If that zone is one byte longer, the kernel seems to stray.
  fh_model widened = *loaded.model;
  const fh_setting zone{widened.options[0].name, "0 257"};
  widened.options = &zone, widened.option_count = 1;
  GuardedSession session(widened, {}, 1, Placement::at_end);
  CHECK_THROWS_WITH(session.call("main", {}, inputs), contains("between the buffers"));
}

TEST_CASE("every thread flushes denormals and rounds to nearest, and the caller keeps its own mode") {
  const Input input = cycling({f32, {3, 100'000}}, {1e-40, 1e-20, 1 + 0x1p-23});
  Loaded loaded({"", {input}, [](Tensor x) { return x * x * 0x1p30; }}, GENERATE(1, 3));
  const Arrays& inputs = loaded.instance.calls[0].inputs;

  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const RawOutputs outputs = loaded.session.call("main", {}, inputs);
  const int raised = std::fetestexcept(FE_UNDERFLOW);
  const volatile float tiny = 1e-20F;
  const volatile float one = 1;
  const volatile float denormal = tiny * tiny;
  const volatile float rounded_up = one + tiny;
  std::fesetround(FE_TONEAREST);
  CHECK(raised == 0);
  CHECK(denormal > 0);
  CHECK(rounded_up > 1);

  const Array squares(f32, {100'000, 3}, outputs.at("0"));
  int64_t wrong = 0;
  for (int64_t i = 0; i < squares.size(); ++i)
    if (squares.elements[i].real != (i % 3 == 2 ? 0x1p30 + 0x1p8 : 0)) ++wrong;
  CHECK(wrong == 0);
}

TEST_CASE("a recurrent state takes a steady time through a long run of zeros") {
  // So slow a decay would stop among the denormals, and stay there.
  const Body decay = [](Tensor start, Tensor x) {
    return scan({start}, {x},
                [](const Tensors& h, const Tensors& step) { return Step{{(h[0] * 0.99) + step[0]}, {}}; })
        .carry;
  };
  const auto time_from = [&](double start, bool vanishes) {
    Loaded loaded({"", {cycling({f32, {1024}}, {start}), cycling({f32, {4000, 1}}, {0})}, decay});
    std::clock_t least = std::numeric_limits<std::clock_t>::max();
    for (int round = 0; round < 10; ++round) {
      const std::clock_t before = std::clock();
      const RawOutputs outputs = loaded.session.call("main", {}, loaded.instance.calls[0].inputs);
      least = std::min(least, std::clock() - before);
      CHECK((Array(f32, {1024}, outputs.at("0")).elements[0].real == 0) == vanishes);
    }
    return least;
  };
  CHECK(time_from(1e-37, true) < 3 * time_from(1, false));
}

} // namespace
} // namespace fh::test
