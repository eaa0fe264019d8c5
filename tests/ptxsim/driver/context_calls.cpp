// The driver's calls about itself, the device and contexts. There is one context at a time.
#include "tests/ptxsim/driver/driver.h"

#include <cstdio>

namespace ptxsim {
namespace {

struct StatusText {
  Status status;
  const char *name, *meaning;
};

constexpr StatusText status_texts[] = {
    {Status::success, "CUDA_SUCCESS", "no error"},
    {Status::invalid_value, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {Status::out_of_memory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {Status::not_initialized, "CUDA_ERROR_NOT_INITIALIZED", "cuInit has not succeeded"},
    {Status::no_device, "CUDA_ERROR_NO_DEVICE", "there is no device"},
    {Status::invalid_device, "CUDA_ERROR_INVALID_DEVICE", "there is no such device"},
    {Status::invalid_context, "CUDA_ERROR_INVALID_CONTEXT", "no valid context is current"},
    {Status::invalid_ptx, "CUDA_ERROR_INVALID_PTX", "the PTX does not compile"},
    {Status::unsupported_ptx_version, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
     "the PTX is newer than the driver"},
    {Status::invalid_handle, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {Status::illegal_state, "CUDA_ERROR_ILLEGAL_STATE", "the object's state does not allow the call"},
    {Status::not_found, "CUDA_ERROR_NOT_FOUND", "there is no such name"},
    {Status::illegal_address, "CUDA_ERROR_ILLEGAL_ADDRESS", "a kernel used an illegal address"},
    {Status::launch_timeout, "CUDA_ERROR_LAUNCH_TIMEOUT", "a kernel did not end"},
    {Status::misaligned_address, "CUDA_ERROR_MISALIGNED_ADDRESS", "a kernel used a misaligned address"},
    {Status::launch_failed, "CUDA_ERROR_LAUNCH_FAILED", "a kernel failed"},
    {Status::not_supported, "CUDA_ERROR_NOT_SUPPORTED", "not supported"},
    {Status::capture_unsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "not allowed during a capture"},
    {Status::capture_invalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
     "an earlier error ended the capture"},
    {Status::capture_unmatched, "CUDA_ERROR_STREAM_CAPTURE_UNMATCHED", "the capture began on another stream"},
    {Status::capture_unjoined, "CUDA_ERROR_STREAM_CAPTURE_UNJOINED",
     "the capture has work that was not joined"},
    {Status::capture_isolation, "CUDA_ERROR_STREAM_CAPTURE_ISOLATION",
     "a dependency would leave the capture"},
    {Status::capture_implicit, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT",
     "the default stream would wait for a capture"},
    {Status::captured_event, "CUDA_ERROR_CAPTURED_EVENT", "the event was recorded during a capture"},
};

int describe_status(int status, const char** text, const char* StatusText::* field) {
  const auto body = [&](Driver&) {
    out(text) = nullptr;
    for (const StatusText& known : status_texts)
      if (static_cast<int>(known.status) == status) *text = known.*field;
    if (*text == nullptr) fail(Status::invalid_value);
  };
  return call(body, Needs::nothing);
}

/// Runs a call that names a device, and needs no context.
template <class Body>
int device_call(int ordinal, const Body& body, const char* name = __builtin_FUNCTION()) {
  const auto checked = [&](Driver& d) {
    if (ordinal < 0 || ordinal >= d.device->count) fail(Status::invalid_device);
    body(d);
  };
  return call(checked, Needs::init, name);
}

void* retain(Driver& driver, int ordinal) {
  if (driver.context_users > 0 && ordinal != driver.statistics.device)
    fail(Status::not_supported, {"device ", driver.statistics.device, " has the only context"});
  driver.statistics.device = ordinal;
  ++driver.context_users;
  return &driver;
}

void release(Driver& driver) {
  if (driver.context_users == 0) fail(Status::invalid_context);
  if (--driver.context_users == 0) driver.reset();
}

void* pop_context() {
  if (context_stack().empty()) return nullptr;
  void* context = context_stack().back();
  context_stack().pop_back();
  return context;
}

void push_context(Driver& driver, void* context) {
  if (context != &driver) fail(Status::invalid_context);
  context_stack().push_back(context);
}

} // namespace

extern "C" int cuGetErrorName(int status, const char** text) {
  return describe_status(status, text, &StatusText::name);
}

extern "C" int cuGetErrorString(int status, const char** text) {
  return describe_status(status, text, &StatusText::meaning);
}

extern "C" int cuInit(unsigned flags) {
  const auto body = [&](Driver& d) {
    if (flags != 0) fail(Status::invalid_value);
    if (d.context_users == 0) d.device = Device::from_environment();
  };
  return call(body, Needs::nothing);
}

extern "C" int cuDriverGetVersion(int* version) {
  return call([&](Driver&) { out(version) = Device::driver_version_from_environment(); }, Needs::nothing);
}

extern "C" int cuDeviceGetCount(int* count) {
  return device_call(0, [&](Driver& d) { out(count) = d.device->count; });
}

extern "C" int cuDeviceGet(int* device, int ordinal) {
  return device_call(ordinal, [&](Driver&) { out(device) = ordinal; });
}

extern "C" int cuDeviceGetName(char* name, int size, int device) {
  return device_call(device,
                     [&](Driver& d) { std::snprintf(&out(name), std::max(size, 0), "%s", d.device->name); });
}

extern "C" int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return device_call(device, [&](Driver& d) { out(value) = d.device->attribute(attribute); });
}

extern "C" int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return device_call(device, [&](Driver& d) { out(bytes) = d.device->memory_bytes; });
}

extern "C" int cuDevicePrimaryCtxRetain(void** context, int device) {
  return device_call(device, [&](Driver& d) { out(context) = retain(d, device); });
}

extern "C" int cuDevicePrimaryCtxRelease_v2(int device) {
  return device_call(device, [](Driver& d) { release(d); });
}

extern "C" int cuDevicePrimaryCtxReset_v2(int device) {
  return device_call(device, [](Driver& d) { d.reset(); });
}

extern "C" int cuCtxSetCurrent(void* context) {
  return device_call(0, [&](Driver& d) {
    pop_context();
    if (context != nullptr) push_context(d, context);
  });
}

extern "C" int cuCtxGetCurrent(void** context) {
  return device_call(
      0, [&](Driver&) { out(context) = context_stack().empty() ? nullptr : context_stack().back(); });
}

extern "C" int cuCtxPushCurrent_v2(void* context) {
  return device_call(0, [&](Driver& d) { push_context(d, context); });
}

extern "C" int cuCtxPopCurrent_v2(void** context) {
  return device_call(0, [&](Driver&) {
    void* popped = pop_context();
    if (popped == nullptr) fail(Status::invalid_context);
    if (context != nullptr) *context = popped;
  });
}

extern "C" int cuCtxGetDevice(int* device) {
  return call([&](Driver& d) { out(device) = d.statistics.device; });
}

extern "C" int cuCtxSynchronize() {
  return call([](Driver& d) {
    d.forbid_during_capture("a synchronisation");
    d.synchronise();
  });
}

} // namespace ptxsim
