#include "tests/ptxsim/driver/driver.h"

#include <cstdio>
#include <mutex>
#include <utility>

namespace ptxsim {
namespace {

/// Work waits for a synchronisation, so that a host which forgets one reads stale data. This bounds the wait.
constexpr size_t max_queued = 4096;

struct Process {
  std::mutex lock;
  Driver driver;
};

/// The object is never destroyed, since a program's own destructors may still call the driver.
Process& process() {
  static auto* instance = new Process;
  return *instance;
}

[[gnu::destructor]] void write_statistics() {
  const char* path = std::getenv("PTXSIM_COUNTERS");
  if (path != nullptr && *path != '\0') process().driver.statistics.write(path);
}

} // namespace

std::vector<void*>& context_stack() {
  thread_local auto* stack = new std::vector<void*>;
  return *stack;
}

int run_call(const char* name, Needs needs, void (*body)(const void*, Driver&), const void* closure) {
  const std::scoped_lock hold(process().lock);
  Driver& driver = process().driver;
  try {
    if (needs != Needs::nothing && !driver.device) fail(Status::not_initialized);
    if (needs == Needs::context) {
      if (context_stack().empty() || driver.context_users == 0) fail(Status::invalid_context);
      if (driver.sticky != Status::success) fail(driver.sticky);
    }
    body(closure, driver);
    return 0;
  } catch (const Error& error) {
    if (*error.what() != '\0') std::fprintf(stderr, "ptxsim: %s: %s\n", name, error.what());
    return static_cast<int>(error.status);
  } catch (const std::bad_alloc&) {
    return static_cast<int>(Status::out_of_memory);
  }
}

Stream& Driver::stream(const void* handle) {
  if (!is_default_stream(handle)) return streams.at(handle);
  for (const auto& [key, other] : streams.objects) {
    if (!other->capture || !other->blocking) continue;
    other->capture->invalidated = true;
    fail(Status::capture_implicit, {"the default stream would wait for one that is being captured"});
  }
  return default_stream_;
}

void Driver::submit(Stream& stream, Command command) {
  if (stream.capture) {
    if (stream.capture->invalidated) fail(Status::capture_invalidated);
    stream.capture->commands.push_back(std::move(command));
    stream.after[&stream] = stream.capture->commands.size();
    return;
  }
  queue_.push_back(std::move(command));
  if (queue_.size() > max_queued) synchronise();
}

void Driver::synchronise() {
  block.overlap.settle();
  try {
    for (const Command& command : std::exchange(queue_, {})) command();
  } catch (const Error& error) {
    sticky = error.status;
    throw;
  }
}

void Driver::forbid_during_capture(const char* what) {
  for (const auto& [key, stream] : streams.objects) {
    Capture* capture = stream->capture.get();
    if (capture == nullptr || capture->mode == Capture::relaxed) continue;
    if (capture->mode == Capture::thread_local_mode && capture->thread != std::this_thread::get_id())
      continue;
    capture->invalidated = true;
    fail(Status::capture_unsupported, {what, " during a capture"});
  }
}

void Driver::reset() {
  queue_.clear();
  executable_graphs = {};
  graphs = {};
  events = {};
  streams = {};
  functions = {};
  modules = {};
  memory.clear();
  block.overlap = {};
  sticky = Status::success;
}

} // namespace ptxsim
