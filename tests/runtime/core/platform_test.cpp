#include "runtime/core/internal.h"
#include "tests/runtime/core/run_on_team.h"
#include "tests/support/files.h"

#include <bit>
#include <cfenv>
#include <ctime>
#include <map>
#include <sched.h>
#include <thread>

namespace fh::test {
namespace {

using namespace std::chrono_literals;

/// Confines this thread, and those that it starts, to the first few of its CPUs.
class Confinement {
public:
  explicit Confinement(size_t count) {
    sched_getaffinity(0, sizeof before_, &before_);
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (int cpu = 0; cpu < CPU_SETSIZE && cpus.size() < count; ++cpu) {
      if (!CPU_ISSET(cpu, &before_)) continue;
      CPU_SET(cpu, &mask);
      cpus.push_back(cpu);
    }
    sched_setaffinity(0, sizeof mask, &mask);
  }
  ~Confinement() { sched_setaffinity(0, sizeof before_, &before_); }

  std::vector<int> cpus;

private:
  cpu_set_t before_{};
};

/// Returns the processor time of all threads during `work`. Other programs' load does not change it.
double cpu_seconds_of(auto work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

std::string refusal_of(const char* features) {
  const fh_model model{.abi_version = FH_ABI_VERSION, .cpu_features = features};
  fh_message message;
  return fh_check_model(&model, &message) == FH_OK ? "" : message.text;
}

TEST_CASE("an unknown CPU feature is refused", "[cpu]") {
  CHECK(refusal_of("").empty());
  CHECK_THAT(refusal_of("avx51"), contains("'avx51', which this runtime does not know"));
}

#ifdef __x86_64__
TEST_CASE("CPU features are found as the compiler's own runtime finds them", "[cpu]") {
#define FEATURE(name) {name, __builtin_cpu_supports(name) != 0}
  const std::map<std::string, bool> features{
      FEATURE("sse2"),     FEATURE("ssse3"),    FEATURE("sse4.2"),     FEATURE("popcnt"),
      FEATURE("avx"),      FEATURE("avx2"),     FEATURE("fma"),        FEATURE("bmi"),
      FEATURE("bmi2"),     FEATURE("avx512f"),  FEATURE("avx512bw"),   FEATURE("avx512cd"),
      FEATURE("avx512dq"), FEATURE("avx512vl"), FEATURE("avx512vnni"), FEATURE("f16c"),
      FEATURE("lzcnt"),    FEATURE("movbe"),    FEATURE("avx512bf16")};
#undef FEATURE
  std::string all, missing;
  for (const auto& [name, present] : features) {
    INFO(name);
    CHECK(refusal_of(name.c_str()).empty() == present);
    all += (all.empty() ? "" : ",") + name;
    if (!present) missing += (missing.empty() ? "" : ", ") + name;
  }
  if (missing.empty())
    CHECK(refusal_of(all.c_str()).empty());
  else
    CHECK_THAT(refusal_of(all.c_str()), contains("this CPU lacks " + missing + ", which"));
}
#endif

TEST_CASE("every worker flushes denormals, and the caller's flags come back", "[cpu]") {
  const int threads = GENERATE(1, 3);
  std::fesetround(FE_UPWARD);
  const TestTeam team(threads);
  static const volatile float denormal = 1e-40F, small = 1e-30F, one = 1;
  std::vector<std::array<uint32_t, 3>> results(threads);
  std::feclearexcept(FE_ALL_EXCEPT);
  team.run([&](fh_worker* worker) {
    results[team.index_of(worker)] = {std::bit_cast<uint32_t>(denormal * 1e30F),
                                      std::bit_cast<uint32_t>(small * 1e-10F),
                                      std::bit_cast<uint32_t>(one + small)};
  });
  const int raised = std::fetestexcept(FE_UNDERFLOW);
  const volatile float kept = denormal * one, rounded_up = one + small;
  std::fesetround(FE_TONEAREST);

  for (const auto& result : results) CHECK(result == std::array{0U, 0U, std::bit_cast<uint32_t>(1.0F)});
  CHECK(raised == 0);
  CHECK(float{kept} > 0);
  CHECK(float{rounded_up} > 1);
}

TEST_CASE("the default thread count follows the affinity mask") {
  const Confinement one_cpu(1);
  CHECK(fh_default_threads() == 1);
}

TEST_CASE("the thread count follows quotas and physical cores") {
  const Confinement confinement(4);
  const int cpus = static_cast<int>(confinement.cpus.size());
  const TemporaryDirectory root;
  const auto usable = [&] { return fh_usable_cores(root.path().c_str()); };
  REQUIRE(usable() == cpus);

  SECTION("cgroup version 2, where a parent's quota binds too") {
    root.write("proc/self/cgroup", "0::/pod/job\n");
    root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    CHECK(usable() == cpus);
    root.write("sys/fs/cgroup/pod/job/cpu.max", "150000 100000\n");
    CHECK(usable() == std::min(cpus, 2));
    root.write("sys/fs/cgroup/pod/cpu.max", GENERATE("120000 100000\n", "10000 100000\n"));
    CHECK(usable() == 1);
  }
  SECTION("cgroup version 1, in a container that sees its own group at the mount point") {
    root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpuacct,cpu:/docker/1f\n0::/\n");
    root.write("sys/fs/cgroup/cpu/other/cpu.max", "1 100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(usable() == cpus);
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    CHECK(usable() == 1);
  }
  SECTION("hyperthreads of one core") {
    for (const int cpu : confinement.cpus)
      root.write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
                 "0-63\n");
    CHECK(usable() == 1);
    CHECK(fh_usable_cpus(root.path().c_str()) == cpus);
  }
}

TEST_CASE("usable memory follows the machine, the cgroup and the swap space") {
  const TemporaryDirectory root;
  const auto usable = [&] { return fh_usable_memory(root.path().c_str()); };
  CHECK(usable() == INT64_MAX);
  root.write("proc/meminfo", "MemTotal:     1000 kB\nMemFree:   5 kB\nSwapTotal:   24 kB\n");
  CHECK(usable() == 1024 * 1024);

  SECTION("cgroup version 2") {
    root.write("proc/self/cgroup", "0::/pod/job\n");
    root.write("sys/fs/cgroup/pod/job/memory.max", "max\n");
    CHECK(usable() == 1024 * 1024);
    root.write("sys/fs/cgroup/pod/memory.max", "8192\n");
    CHECK(usable() == 32 * 1024);
  }
  SECTION("cgroup version 1") {
    root.write("proc/self/cgroup", "4:memory:/docker/1f\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    CHECK(usable() == 1024 * 1024);
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
    CHECK(usable() == 32 * 1024);
  }
}

TEST_CASE("idle threads sleep") {
  const TestTeam team(2);
  team.run([](fh_worker* worker) { worker->barrier(worker); });
  CHECK(cpu_seconds_of([] { std::this_thread::sleep_for(200ms); }) < 0.05);
}

TEST_CASE("threads that share a CPU do not spin against each other") {
  // Spinning to the limit at each barrier would burn a second or more.
  const auto many_barriers = [](fh_worker* worker) {
    for (int i = 0; i < 2000; ++i) worker->barrier(worker);
  };
  SECTION("when there are too many from the start") {
    const Confinement one_cpu(1);
    const TestTeam team(4);
    CHECK(cpu_seconds_of([&] { team.run(many_barriers); }) < 0.5);
  }
  SECTION("when they are pushed together later") {
    const TestTeam team(2);
    CHECK(cpu_seconds_of([&] {
            team.run([&](fh_worker* worker) {
              const Confinement one_cpu(1);
              many_barriers(worker);
            });
          }) < 0.5);
  }
}

} // namespace
} // namespace fh::test
