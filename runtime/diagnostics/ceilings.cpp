// Measures the ceilings of the roofline model with microbenchmarks: a loop of nothing but multiply-adds, and
// a read of more memory than the caches hold. For example, with AVX2 one iteration is 12 independent FMAs on
// 8 floats each, and counts as 192 operations.
#include "runtime/diagnostics/ceilings.h"

#include "runtime/core/internal.h"
#include "runtime/session/pages.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <memory>
#include <unistd.h>

namespace fh::host {
namespace {

/// A loop that does nothing but one step of a matmul, on enough registers that none waits for another.
struct Probe {
  const char* instructions;
  int operations; ///< in an iteration of the loop
  void (*run)(int64_t trip_count);
};

// The probes are in assembly, because a compiler would remove a loop that computes nothing. In a step, `\n`
// is the number of an accumulator's register.
#ifdef __x86_64__

#define FH_PROBE(instructions, operations, clear, step)                                                      \
  Probe {                                                                                                    \
    instructions, 12 * (operations), [](int64_t trip_count) {                                                \
      asm volatile(clear "\n1:\n.irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" step "\n.endr\ndec %0\njnz 1b\n" clear   \
                   : "+r"(trip_count)::"cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
                     "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                  \
    }                                                                                                        \
  }
#define FH_CLEAR_SSE ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\nxorps %%xmm\\n, %%xmm\\n\n.endr"

Probe float_probe(const auto& has) {
  if (has("avx512f"))
    return FH_PROBE("AVX-512 vfmadd", 32, "vzeroall", "vfmadd231ps %%zmm14, %%zmm15, %%zmm\\n");
  if (has("fma")) return FH_PROBE("AVX2 vfmadd", 16, "vzeroall", "vfmadd231ps %%ymm14, %%ymm15, %%ymm\\n");
  return FH_PROBE("SSE2 mulps, addps", 8, FH_CLEAR_SSE,
                  "movaps %%xmm14, %%xmm13\nmulps %%xmm15, %%xmm13\naddps %%xmm13, %%xmm\\n");
}

Probe int8_probe(const auto& has) {
  if (has("avx512vnni"))
    return FH_PROBE("AVX-512 vpdpbusd", 128, "vzeroall", "vpdpbusd %%zmm14, %%zmm15, %%zmm\\n");
  if (has("avx512bw"))
    return FH_PROBE("AVX-512 vpmaddubsw, vpaddw", 128, "vzeroall",
                    "vpmaddubsw %%zmm14, %%zmm15, %%zmm13\nvpaddw %%zmm13, %%zmm\\n, %%zmm\\n");
  if (has("avxvnni"))
    return FH_PROBE("AVX2 vpdpbusd", 64, "vzeroall", "%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\n");
  if (has("avx2"))
    return FH_PROBE("AVX2 vpmaddubsw, vpaddw", 64, "vzeroall",
                    "vpmaddubsw %%ymm14, %%ymm15, %%ymm13\nvpaddw %%ymm13, %%ymm\\n, %%ymm\\n");
  return FH_PROBE("SSE2 pmaddwd, paddd", 16, FH_CLEAR_SSE,
                  "movdqa %%xmm14, %%xmm13\npmaddwd %%xmm15, %%xmm13\npaddd %%xmm13, %%xmm\\n");
}

#elif defined(__aarch64__)

#define FH_SUMS "0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27"
#define FH_PROBE(instructions, operations, prologue, step)                                                   \
  Probe {                                                                                                    \
    instructions, 20 * (operations), [](int64_t trip_count) {                                                \
      asm volatile(prologue "\n.irp n," FH_SUMS ",30,31\nmovi v\\n\\().16b, #0\n.endr\n"                     \
                            "1:\n.irp n," FH_SUMS "\n" step "\n.endr\nsubs %0, %0, #1\nb.ne 1b"              \
                   : "+r"(trip_count)::"cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16", "v17",   \
                     "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v30", "v31");    \
    }                                                                                                        \
  }

Probe float_probe(const auto& /*has*/) {
  return FH_PROBE("NEON fmla", 8, "", "fmla v\\n\\().4s, v30.4s, v31.4s");
}

Probe int8_probe(const auto& has) {
  if (has("dotprod"))
    return FH_PROBE("NEON sdot", 32, ".arch armv8.2-a+dotprod", "sdot v\\n\\().4s, v30.16b, v31.16b");
  return FH_PROBE("NEON smlal", 16, "", "smlal v\\n\\().8h, v30.8b, v31.8b");
}

#endif

/// Loads a byte of each cache line, from several places at a time: one stream does not keep the memory busy.
void read_lines(std::span<const std::byte> memory, size_t streams) {
  constexpr size_t line = 64;
  constexpr size_t ahead = 16 * line;
  const size_t length = memory.size() / streams;
  for (size_t at = 0; at < length; at += line) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const std::byte* start = memory.data() + (stream * length);
      __builtin_prefetch(start + std::min(at + ahead, length - 1));
      [[maybe_unused]] const std::byte loaded = *static_cast<const volatile std::byte*>(start + at);
    }
  }
}

class ProbeTeam {
public:
  using Task = std::function<void(int64_t)>;

  explicit ProbeTeam(int threads) : tasks_(int64_t{8} * threads) {
    fh_team* team = nullptr;
    fh_message message;
    if (fh_team_create(threads, &team, &message) != FH_OK) throw std::runtime_error(message.text);
    team_.reset(team);
  }

  int64_t tasks() const { return tasks_; }

  /// The best of many short runs, since whatever else the machine does can only slow one down.
  double tasks_per_second(int runs, const Task& task) const {
    const fh_entry entry{.code = [](const fh_frame* frame, fh_worker* worker) {
      for (int64_t number = 0; (number = worker->claim(worker, *frame->sizes)) >= 0;)
        (*static_cast<const Task*>(frame->weights))(number);
      worker->barrier(worker);
    }};
    const fh_frame frame{.sizes = &tasks_, .weights = &task};
    double best = 0;
    for (int run = 0; run < runs; ++run) {
      const auto start = std::chrono::steady_clock::now();
      fh_team_run(team_.get(), &entry, &frame, nullptr, 0);
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      best = std::max(best, static_cast<double>(tasks_) / time.count());
    }
    return best;
  }

private:
  int64_t tasks_;
  std::unique_ptr<fh_team, decltype(&fh_team_destroy)> team_{nullptr, fh_team_destroy};
};

double operations_per_second(const ProbeTeam& team, const Probe& probe) {
  constexpr int64_t trip_count = 100'000;
  return team.tasks_per_second(100, [&](int64_t) { probe.run(trip_count); }) * trip_count * probe.operations;
}

double bytes_per_second(const ProbeTeam& team) {
  constexpr int64_t mebibyte = 1 << 20;
  const int64_t wanted = std::clamp(8 * sysconf(_SC_LEVEL3_CACHE_SIZE), 256 * mebibyte, 2048 * mebibyte);
  // Each run reads the next window, which the others have pushed out of the caches since it was last read.
  constexpr int windows = 16;
  const int64_t share = std::max<int64_t>(wanted / windows / team.tasks() / 4096, 1) * 4096;
  Pages memory(share * team.tasks() * windows, "measuring the memory's bandwidth");
  memory.prefer_huge_pages();
  int iteration = 0;
  const auto part = [&](int64_t task) {
    return memory.bytes().subspan(((iteration % windows * team.tasks()) + task) * share, share);
  };
  // The memory is written first, because Linux maps all untouched pages to one page of zeros, which would
  // stay in the cache.
  for (; iteration < windows; ++iteration)
    team.tasks_per_second(1, [&](int64_t task) { std::memset(part(task).data(), 1, share); });
  double best = 0;
  for (; iteration < 12 * windows; ++iteration)
    best = std::max(
        best, team.tasks_per_second(1, [&](int64_t task) { read_lines(part(task), 1U << (iteration % 4)); }));
  return best * static_cast<double>(share);
}

} // namespace

Ceilings measure_ceilings(std::string_view cpu_features, int threads) {
  const auto has = [list = "," + std::string(cpu_features) + ","](const std::string& feature) {
    return list.find("," + feature + ",") != std::string::npos;
  };
  const ProbeTeam team(threads);
  const Probe floats = float_probe(has);
  const Probe bytes = int8_probe(has);
  return {operations_per_second(team, floats), operations_per_second(team, bytes), bytes_per_second(team),
          floats.instructions, bytes.instructions};
}

} // namespace fh::host
