#include "compiler/toolchain/process.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/Errno.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/raw_ostream.h>

#include <csignal>
#include <fstream>
#include <future>
#include <sys/wait.h>
#include <unistd.h>

namespace fhc {
namespace {

uint64_t megabytes_of_pages(uint64_t pages) { return (pages * sysconf(_SC_PAGESIZE)) >> 20; }

/// Counts the resident memory of a process, without the files that it has mapped.
uint64_t megabytes_held_by(pid_t process) {
  uint64_t mapped = 0, resident = 0, in_files = 0;
  std::ifstream("/proc/" + std::to_string(process) + "/statm") >> mapped >> resident >> in_files;
  return megabytes_of_pages(resident - std::min(resident, in_files));
}

/// The process is not reaped, so its id cannot pass to another one before the caller has done with it.
siginfo_t await_end(pid_t process) {
  siginfo_t end{};
  llvm::sys::RetryAfterSignal(-1, [&] { return waitid(P_PID, process, &end, WEXITED | WNOWAIT); });
  return end;
}

/// Polls a process from outside. A limit by setrlimit would count the address space that a sanitizer only
/// reserves, and its failure would not name it.
struct Watchdog {
  /// The defaults are generous: building a graph of a million ops takes under a second and about 300 MB.
  uint64_t max_seconds = number_in_environment("FHC_MODEL_SECONDS", "seconds", 600);
  uint64_t max_megabytes =
      number_in_environment("FHC_MODEL_MB", "megabytes", megabytes_of_pages(sysconf(_SC_PHYS_PAGES)) / 2);

  /// Returns when the process has ended. If it had to be killed, the result says why.
  std::string watch(pid_t process) const {
    // Ticks are counted in place of reading a clock, so that the time of a suspended build is left out.
    constexpr int ticks_in_second = 20;
    constexpr std::chrono::milliseconds tick_length(1000 / ticks_in_second);
    const uint64_t last_tick = max_seconds * ticks_in_second;
    const std::future<siginfo_t> end = std::async(std::launch::async, await_end, process);
    std::string excess;
    for (uint64_t tick = 1; excess.empty(); ++tick) {
      if (end.wait_for(tick_length) == std::future_status::ready) return {};
      if (tick == last_tick / 20)
        llvm::errs() << "fhc: note: the model's program is still running, and has " << max_seconds
                     << " s in all\n";
      if (tick == last_tick)
        excess = "it ran past the limit of " + std::to_string(max_seconds) +
                 " s; look for a loop that never ends, or raise $FHC_MODEL_SECONDS";
      if (max_megabytes > 0 && megabytes_held_by(process) > max_megabytes)
        excess = "its memory passed the limit of " + std::to_string(max_megabytes) +
                 " MB; look for a loop that allocates without end, or raise $FHC_MODEL_MB";
    }
    kill(process, SIGKILL);
    return excess;
  }
};

struct ProcessEnd {
  int status = -1; ///< is negative if the program did not start, or a signal ended it
  std::string cause = {};
};

ProcessEnd run_to_end(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                      RunLimits limits, llvm::ArrayRef<std::optional<llvm::StringRef>> redirects) {
  std::vector<llvm::StringRef> words = {program.native()};
  llvm::append_range(words, arguments);
  // A bad value of a limit throws, so the limits are read before there is a child to leave behind.
  const std::optional<Watchdog> watchdog =
      limits == RunLimits::of_model ? std::optional(Watchdog()) : std::nullopt;
  ProcessEnd end;
  const llvm::sys::ProcessInfo child =
      llvm::sys::ExecuteNoWait(program.native(), words, std::nullopt, redirects, 0, &end.cause);
  if (child.Pid == llvm::sys::ProcessInfo::InvalidPid) return end;

  const std::string excess = watchdog ? watchdog->watch(child.Pid) : "";
  const siginfo_t how = await_end(child.Pid);
  end.status = llvm::sys::Wait(child, std::nullopt, &end.cause).ReturnCode;
  if (how.si_code == CLD_KILLED && how.si_status == SIGKILL)
    end.cause = excess.empty() ? "it was killed, as happens when the machine runs out of memory" : excess;
  return end;
}

} // namespace

void run(const std::filesystem::path& program, const std::vector<std::string>& arguments,
         const std::string& what, RunLimits limits) {
  const auto [status, cause] = run_to_end(program, arguments, limits, {});
  if (status < 0) throw std::runtime_error(what + " failed: " + cause);
  if (status != 0) throw AlreadyReported();
}

bool succeeds_quietly(const std::filesystem::path& program, const std::vector<std::string>& arguments,
                      RunLimits limits) {
  const std::optional<llvm::StringRef> nowhere = "";
  return run_to_end(program, arguments, limits, {nowhere, nowhere, nowhere}).status == 0;
}

uint64_t number_in_environment(const char* variable, const char* unit, uint64_t fallback) {
  const llvm::StringRef text = std::getenv(variable);
  if (text.empty()) return fallback;
  uint32_t number = 0;
  if (text.getAsInteger(10, number))
    throw std::runtime_error(std::string(variable) + " takes a whole number of " + unit + ", not '" +
                             text.str() + "'");
  return number;
}

} // namespace fhc
