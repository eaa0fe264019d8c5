// The driver's calls about streams, events, captures and graphs.
#include "tests/ptxsim/driver/driver.h"

#include <chrono>

namespace ptxsim {
namespace {

[[noreturn]] void spoil(Capture& capture, Status status, const char* why) {
  capture.invalidated = true;
  fail(status, {why});
}

void wait_for_stream(Driver& driver, const void* handle) {
  if (const auto& capture = driver.stream(handle).capture)
    spoil(*capture, Status::capture_unsupported, "the stream is being captured");
  driver.synchronise();
}

void wait_for_event(Driver& driver, const void* handle) {
  if (const auto capture = driver.events.at(handle).capture.lock())
    spoil(*capture, Status::captured_event, "the event is part of a capture");
  driver.synchronise();
}

double milliseconds_now() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

/// Takes every stream out of a capture. Returns false if one of them has work that the origin does not wait
/// for.
bool disband(Driver& driver, const std::shared_ptr<Capture>& capture) {
  Frontier joined = capture->origin->after;
  bool complete = true;
  for (const auto& [handle, stream] : driver.streams.objects) {
    if (stream->capture != capture) continue;
    complete = complete && stream->after[stream.get()] == joined[stream.get()];
    *stream = {stream->blocking};
  }
  return complete;
}

} // namespace

extern "C" int cuStreamCreate(void** stream, unsigned flags) {
  return call([&](Driver& d) { out(stream) = d.streams.add({.blocking = (flags & 1) == 0}); });
}

extern "C" int cuStreamDestroy_v2(void* handle) {
  return call([&](Driver& d) {
    if (const auto capture = d.streams.at(handle).capture) disband(d, capture);
    d.streams.remove(handle);
  });
}

extern "C" int cuStreamSynchronize(void* stream) {
  return call([&](Driver& d) { wait_for_stream(d, stream); });
}

extern "C" int cuStreamQuery(void* stream) { return cuStreamSynchronize(stream); }

extern "C" int cuEventCreate(void** event, unsigned /*flags*/) {
  return call([&](Driver& d) { out(event) = d.events.add(Event{}); });
}

extern "C" int cuEventDestroy_v2(void* event) {
  return call([&](Driver& d) { d.events.remove(event); });
}

extern "C" int cuEventRecord(void* handle, void* stream_handle) {
  return call([&](Driver& d) {
    Stream& stream = d.stream(stream_handle);
    Event& event = d.events.at(handle) = {stream.capture, stream.after};
    if (stream.capture) return;
    event.milliseconds = std::make_shared<double>();
    d.submit(stream, [time = event.milliseconds] { *time = milliseconds_now(); });
  });
}

extern "C" int cuEventSynchronize(void* event) {
  return call([&](Driver& d) { wait_for_event(d, event); });
}

extern "C" int cuEventQuery(void* event) { return cuEventSynchronize(event); }

/// Gives the interpreter's own time, which says nothing about a GPU.
extern "C" int cuEventElapsedTime_v2(float* milliseconds, void* start, void* end) {
  return call([&](Driver& d) {
    const auto from = d.events.at(start).milliseconds, to = d.events.at(end).milliseconds;
    if (!from || !to) fail(Status::invalid_handle, {"an event was not recorded"});
    d.synchronise();
    out(milliseconds) = static_cast<float>(*to - *from);
  });
}

extern "C" int cuEventElapsedTime(float* milliseconds, void* start, void* end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}

/// Work runs in the order of its submission, so this matters only to a capture, which it forks or joins.
extern "C" int cuStreamWaitEvent(void* handle, void* event_handle, unsigned /*flags*/) {
  return call([&](Driver& d) {
    Stream& stream = d.stream(handle);
    const Event& event = d.events.at(event_handle);
    const std::shared_ptr<Capture> capture = event.capture.lock();
    if (stream.capture && stream.capture != capture && (capture || event.milliseconds))
      spoil(*stream.capture, Status::capture_isolation, "the event is from outside the capture");
    if (!capture) return;
    d.streams.at(handle).capture = capture;
    for (const auto& [other, last] : event.after) stream.after[other] = std::max(stream.after[other], last);
  });
}

extern "C" int cuStreamBeginCapture_v2(void* handle, int mode) {
  return call([&](Driver& d) {
    if (Driver::is_default_stream(handle))
      fail(Status::capture_unsupported, {"the default stream cannot be captured"});
    if (mode < Capture::global || mode > Capture::relaxed) fail(Status::invalid_value);
    Stream& stream = d.streams.at(handle);
    if (stream.capture) fail(Status::illegal_state, {"the stream is being captured already"});
    stream.capture = std::make_shared<Capture>(
        Capture{static_cast<Capture::Mode>(mode), &stream, std::this_thread::get_id()});
  });
}

extern "C" int cuStreamEndCapture(void* handle, void** graph) {
  return call([&](Driver& d) {
    out(graph) = nullptr;
    const std::shared_ptr<Capture> capture = d.stream(handle).capture;
    if (!capture) fail(Status::illegal_state, {"the stream is not being captured"});
    if (capture->origin != handle)
      spoil(*capture, Status::capture_unmatched, "the capture began on another stream");
    const bool joined = disband(d, capture);
    if (capture->invalidated) fail(Status::capture_invalidated);
    if (!joined) fail(Status::capture_unjoined, {"a forked stream was not joined"});
    *graph = d.graphs.add(std::move(capture->commands));
  });
}

extern "C" int cuGraphInstantiateWithFlags(void** executable, void* graph, uint64_t /*flags*/) {
  return call([&](Driver& d) { out(executable) = d.executable_graphs.add(d.graphs.at(graph)); });
}

extern "C" int cuGraphLaunch(void* executable, void* handle) {
  return call([&](Driver& d) {
    Stream& stream = d.stream(handle);
    if (stream.capture) spoil(*stream.capture, Status::capture_unsupported, "the stream is being captured");
    d.submit(stream, [&d, commands = d.executable_graphs.at(executable)] {
      ++d.statistics.other.graph_launches;
      d.block.overlap.settle();
      for (const Command& command : commands) command();
      d.block.overlap.settle();
    });
  });
}

extern "C" int cuGraphDestroy(void* graph) {
  return call([&](Driver& d) { d.graphs.remove(graph); });
}

extern "C" int cuGraphExecDestroy(void* executable) {
  return call([&](Driver& d) { d.executable_graphs.remove(executable); });
}

} // namespace ptxsim
