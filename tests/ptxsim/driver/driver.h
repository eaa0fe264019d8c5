// The state behind the driver's calls, and the frame that each of them runs in.
#pragma once

#include "tests/ptxsim/driver/device.h"
#include "tests/ptxsim/driver/statistics.h"
#include "tests/ptxsim/lower/module.h"

#include <functional>
#include <thread>

namespace ptxsim {

/// Work in a stream: a launch, a copy, a fill or a declaration.
using Command = std::function<void()>;
using Graph = std::vector<Command>;

struct Stream;

struct Capture {
  enum Mode : uint8_t { global, thread_local_mode, relaxed };
  Mode mode;
  Stream* origin;
  std::thread::id thread;
  Graph commands;
  bool invalidated = false;
};

/// Describes the captured commands that something must follow, by the last one from each stream.
using Frontier = std::map<const Stream*, size_t>;

struct Stream {
  bool blocking = true;
  std::shared_ptr<Capture> capture;
  Frontier after;
};

struct Event {
  /// This is set if the event was recorded during a capture.
  std::weak_ptr<Capture> capture;
  Frontier after;
  /// This gets the time at which the stream reaches the event.
  std::shared_ptr<double> milliseconds;
};

struct LoadedFunction {
  std::shared_ptr<const Kernel> kernel;
  const Module* module;
  int64_t max_dynamic_shared_bytes;

  uint64_t thread_limit() const {
    return volume(
        kernel->required_threads.value_or(kernel->max_threads.value_or(Dim3{Device::max_threads, 1, 1})));
  }
};

/// The objects of one kind that the caller has handles to. A handle is checked before it is followed.
template <class T>
class Handles {
public:
  T* add(std::unique_ptr<T> object) {
    T* handle = object.get();
    objects.emplace(handle, std::move(object));
    return handle;
  }
  T* add(T object) { return add(std::make_unique<T>(std::move(object))); }
  T& at(const void* handle) const {
    const auto found = objects.find(handle);
    if (found == objects.end()) fail(Status::invalid_handle, {"the handle is stale, or of another kind"});
    return *found->second;
  }
  void remove(const void* handle) { objects.erase(&at(handle)); }

  std::map<const void*, std::unique_ptr<T>> objects;
};

class Driver {
public:
  /// Tells whether the handle is null, CU_STREAM_LEGACY or CU_STREAM_PER_THREAD.
  static bool is_default_stream(const void* handle) { return reinterpret_cast<uintptr_t>(handle) <= 2; }
  /// Finds the stream of a handle, which may be the default one.
  Stream& stream(const void* handle);
  /// Queues a command, or records it if the stream is being captured.
  void submit(Stream& stream, Command command);
  /// Runs all queued commands, in the order of their submission. After a fault, every call that needs the
  /// context returns that fault.
  void synchronise();
  /// Fails, and invalidates the capture, if any stream is being captured in a mode that forbids such calls.
  void forbid_during_capture(const char* what);
  /// Destroys the context and all in it.
  void reset();

  std::optional<Device> device;
  int context_users = 0;
  Status sticky = Status::success;
  Statistics statistics;
  GlobalMemory memory;
  Block block{memory};
  Handles<Module> modules;
  Handles<LoadedFunction> functions;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Graph> graphs, executable_graphs;

private:
  Stream default_stream_;
  std::vector<Command> queue_;
};

/// Gives the calling thread's contexts, the current one last. There is only one, so all entries are equal.
std::vector<void*>& context_stack();

enum class Needs : uint8_t { nothing, init, context };

/// Takes the lock, checks what the call needs, and turns an Error into its status and a line on stderr.
int run_call(const char* name, Needs needs, void (*body)(const void*, Driver&), const void* closure);

template <class Body>
int call(const Body& body, Needs needs = Needs::context, const char* name = __builtin_FUNCTION()) {
  const auto invoke = [](const void* closure, Driver& driver) {
    (*static_cast<const Body*>(closure))(driver);
  };
  return run_call(name, needs, invoke, &body);
}

/// Dereferences a pointer from the caller, and fails if it is null.
template <class T>
T& out(T* pointer) {
  if (pointer == nullptr) fail(Status::invalid_value, {"a pointer is null"});
  return *pointer;
}

} // namespace ptxsim
