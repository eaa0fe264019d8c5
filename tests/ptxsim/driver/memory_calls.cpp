// The driver's calls that allocate and free.
#include "tests/ptxsim/driver/driver.h"

namespace ptxsim {
namespace {

void begin_allocation(Driver& driver, size_t bytes) {
  if (bytes == 0) fail(Status::invalid_value);
  driver.forbid_during_capture("an allocation");
}

uint64_t free_bytes(const Driver& driver) {
  return driver.device->memory_bytes - std::min(driver.device->memory_bytes, driver.memory.used());
}

void free_allocation(Driver& driver, uint64_t address, Allocation::Kind kind) {
  if (address == 0) return;
  const Allocation* allocation = driver.memory.find(address);
  if (allocation == nullptr || allocation->base != address || allocation->kind != kind)
    fail(Status::invalid_value, {Hex{address}, " is not the start of such an allocation"});
  driver.forbid_during_capture("freeing memory");
  driver.synchronise();
  if (kind == Allocation::device)
    driver.statistics.allocations.push_back({allocation->region.size(), allocation->sectors_loaded});
  driver.memory.free(*allocation);
}

} // namespace

extern "C" int cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call([&](Driver& d) {
    out(free) = free_bytes(d);
    out(total) = d.device->memory_bytes;
  });
}

extern "C" int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  return call([&](Driver& d) {
    begin_allocation(d, bytes);
    if (bytes > free_bytes(d)) fail(Status::out_of_memory);
    out(address) = d.memory.allocate(Allocation::device, bytes).base;
  });
}

/// The name without _v2 takes 32-bit sizes, and the real driver refuses it in the same way.
extern "C" int cuMemAlloc(void* /*address*/, unsigned /*bytes*/) {
  return call([](Driver&) { fail(Status::invalid_context, {"use the name that ends in _v2"}); });
}

extern "C" int cuMemFree_v2(uint64_t address) {
  return call([&](Driver& d) { free_allocation(d, address, Allocation::device); });
}

extern "C" int cuMemHostAlloc(void** host, size_t bytes, unsigned /*flags*/) {
  return call([&](Driver& d) {
    begin_allocation(d, bytes);
    out(host) = d.memory.pin(bytes).region.data();
  });
}

extern "C" int cuMemAllocHost_v2(void** host, size_t bytes) { return cuMemHostAlloc(host, bytes, 0); }

extern "C" int cuMemFreeHost(void* host) {
  return call([&](Driver& d) { free_allocation(d, reinterpret_cast<uint64_t>(host), Allocation::host); });
}

extern "C" int cuMemHostGetDevicePointer_v2(uint64_t* address, void* host, unsigned /*flags*/) {
  return call([&](Driver& d) {
    d.memory.holder(reinterpret_cast<uint64_t>(host), 1);
    out(address) = reinterpret_cast<uint64_t>(host);
  });
}

} // namespace ptxsim
