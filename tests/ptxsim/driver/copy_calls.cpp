// The driver's calls that copy and fill.
#include "tests/ptxsim/driver/driver.h"

#include <cstring>

namespace ptxsim {
namespace {

using State = Region::State;

/// A range that a command is about to touch.
struct Span {
  Region& region;
  uint64_t offset;
  State least;

  std::byte* data() const { return region.data() + offset; }
};

Span reach(Driver& driver, uint64_t address, uint64_t bytes, State needed) {
  Allocation& allocation = driver.memory.holder(address, bytes);
  const uint64_t offset = address - allocation.base;
  const State least = allocation.region.least(offset, bytes);
  if (least >= needed) return {allocation.region, offset, least};
  while (allocation.region.least(address - allocation.base, 1) != least) ++address;
  fail(least == State::closed ? Status::illegal_address : Status::launch_failed,
       {least == State::closed ? "out of bounds" : "uninitialised memory", ": a copy or fill of ", bytes,
        " bytes meets ", Hex{address}, ", ", driver.memory.describe(address)});
}

bool is_pinned(Driver& driver, const void* host) {
  return driver.memory.find(reinterpret_cast<uint64_t>(host));
}

/// Checks the device's end of a copy now, and queues the work.
void submit_copy(Driver& driver, const void* stream, uint64_t address, uint64_t bytes, Command command) {
  Stream& queue = driver.stream(stream);
  if (bytes == 0) return;
  driver.memory.holder(address, bytes);
  driver.submit(queue, [&driver, command = std::move(command)] {
    driver.block.overlap.settle();
    command();
  });
}

void upload(Driver& d, uint64_t to, const void* from, size_t bytes, const void* stream, bool waits) {
  if (bytes != 0 && from == nullptr) fail(Status::invalid_value);
  submit_copy(d, stream, to, bytes, [=, &d] {
    const Span target = reach(d, to, bytes, State::unwritten);
    std::memcpy(target.data(), from, bytes);
    target.region.set(target.offset, bytes, State::written);
    d.statistics.other.bytes_to_device += bytes;
  });
  // The driver is done with pageable memory when the call returns.
  if (waits || (!is_pinned(d, from) && !d.stream(stream).capture)) d.synchronise();
}

void download(Driver& d, void* to, uint64_t from, size_t bytes, const void* stream, bool waits) {
  if (bytes != 0 && to == nullptr) fail(Status::invalid_value);
  submit_copy(d, stream, from, bytes, [=, &d] {
    std::memcpy(to, reach(d, from, bytes, State::written).data(), bytes);
    d.statistics.other.bytes_to_host += bytes;
  });
  if (waits || (!is_pinned(d, to) && !d.stream(stream).capture)) d.synchronise();
}

/// Copies within the device. Bytes that were never written count as unwritten in the copy too.
void duplicate(Driver& d, uint64_t to, uint64_t from, size_t bytes, const void* stream) {
  if (bytes != 0) d.memory.holder(from, bytes);
  submit_copy(d, stream, to, bytes, [=, &d] {
    if (to != from && to < from + bytes && from < to + bytes)
      fail(Status::launch_failed, {"the ends of a copy overlap"});
    const Span source = reach(d, from, bytes, State::unwritten),
               target = reach(d, to, bytes, State::unwritten);
    std::memmove(target.data(), source.data(), bytes);
    if (source.least == State::written) return target.region.set(target.offset, bytes, State::written);
    for (uint64_t i = 0; i < bytes; ++i)
      target.region.set(target.offset + i, 1, source.region.least(source.offset + i, 1));
  });
}

template <class T>
void fill(Driver& d, uint64_t to, T value, size_t count, const void* stream) {
  if (to % sizeof(T) != 0 || count > SIZE_MAX / sizeof(T))
    fail(Status::invalid_value, {"misaligned, or too long"});
  submit_copy(d, stream, to, count * sizeof(T), [=, &d] {
    const Span target = reach(d, to, count * sizeof(T), State::unwritten);
    std::fill_n(reinterpret_cast<T*>(target.data()), count, value);
    target.region.set(target.offset, count * sizeof(T), State::written);
  });
}

} // namespace

extern "C" int cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes) {
  return call([&](Driver& d) { upload(d, to, from, bytes, nullptr, true); });
}
extern "C" int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, void* stream) {
  return call([&](Driver& d) { upload(d, to, from, bytes, stream, false); });
}
extern "C" int cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return call([&](Driver& d) { download(d, to, from, bytes, nullptr, true); });
}
extern "C" int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, void* stream) {
  return call([&](Driver& d) { download(d, to, from, bytes, stream, false); });
}
extern "C" int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void* stream) {
  return call([&](Driver& d) { duplicate(d, to, from, bytes, stream); });
}
extern "C" int cuMemsetD8Async(uint64_t to, uint8_t value, size_t count, void* stream) {
  return call([&](Driver& d) { fill(d, to, value, count, stream); });
}
extern "C" int cuMemsetD16Async(uint64_t to, uint16_t value, size_t count, void* stream) {
  return call([&](Driver& d) { fill(d, to, value, count, stream); });
}
extern "C" int cuMemsetD32Async(uint64_t to, uint32_t value, size_t count, void* stream) {
  return call([&](Driver& d) { fill(d, to, value, count, stream); });
}

// Within the device, the plain calls do not wait either.
extern "C" int cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
  return cuMemcpyDtoDAsync_v2(to, from, bytes, nullptr);
}
extern "C" int cuMemsetD8_v2(uint64_t to, uint8_t value, size_t count) {
  return cuMemsetD8Async(to, value, count, nullptr);
}
extern "C" int cuMemsetD16_v2(uint64_t to, uint16_t value, size_t count) {
  return cuMemsetD16Async(to, value, count, nullptr);
}
extern "C" int cuMemsetD32_v2(uint64_t to, uint32_t value, size_t count) {
  return cuMemsetD32Async(to, value, count, nullptr);
}

} // namespace ptxsim
