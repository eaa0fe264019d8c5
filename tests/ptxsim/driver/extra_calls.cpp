// The calls of ptxsim.h.
#include "tests/ptxsim/driver/driver.h"

namespace ptxsim {
namespace {

void submit_change(Driver& d, void (Allocation::*change)(uint64_t, uint64_t), uint64_t address,
                   uint64_t bytes, const void* stream) {
  d.memory.holder(address, bytes);
  d.submit(d.stream(stream), [=, &d] { (d.memory.holder(address, bytes).*change)(address, bytes); });
}

} // namespace

extern "C" int ptxsimDeclare(uint64_t address, size_t bytes, void* stream) {
  return call([&](Driver& d) { submit_change(d, &Allocation::declare, address, bytes, stream); });
}

extern "C" int ptxsimRetire(uint64_t address, size_t bytes, void* stream) {
  return call([&](Driver& d) { submit_change(d, &Allocation::retire, address, bytes, stream); });
}

extern "C" int ptxsimGetCounters(const char* kernel, PtxsimCounters* counters) {
  const auto body = [&](Driver& d) {
    if (kernel != nullptr && !d.statistics.kernels.contains(kernel)) fail(Status::not_found);
    out(counters) = kernel != nullptr ? d.statistics.kernels[kernel].counters : d.statistics.total();
  };
  return call(body, Needs::nothing);
}

extern "C" int ptxsimGetSectorsLoaded(uint64_t address, uint64_t* sectors) {
  return call([&](Driver& d) { out(sectors) = d.memory.holder(address, 1).sectors_loaded; }, Needs::nothing);
}

extern "C" int ptxsimResetCounters() {
  const auto body = [](Driver& d) {
    d.statistics = {.device = d.statistics.device};
    d.memory.reset_counters();
  };
  return call(body, Needs::nothing);
}

} // namespace ptxsim
