#include "runtime/core/driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_VERSION = 11080 }; /* CUDA 11.8 is the first version that has cuLaunchKernelEx. */

const char* fh_result_name(const fh_driver* driver, int result) {
  const char* name = NULL;
  return driver->cuGetErrorName(result, &name) == 0 && name != NULL ? name : "an unknown error";
}

bool fh_succeeded(fh_attempt* attempt, const char* call, int result) {
  if (result != 0 && attempt->status == FH_OK)
    attempt->status = fh_fail(
        attempt->message, result == CUDA_ERROR_OUT_OF_MEMORY ? FH_NO_RESOURCES : FH_DEVICE_FAILED,
        "the GPU's driver answered %s with %s (%d)", call, fh_result_name(attempt->driver, result), result);
  return result == 0;
}

/* ISO C has no cast from an object pointer to a function pointer. */
static bool look_up(void* library, const char* name, void* function) {
  void* address = dlsym(library, name);
  memcpy(function, (const void*)&address, sizeof address);
  return address != NULL;
}

/* Returns the name of a call that the library lacks, or null. */
static const char* look_up_all(void* library, fh_driver* driver) {
#define FH_NAME(name, ...) {#name, offsetof(fh_driver, name)},
  static const struct {
    char name[48];
    uint16_t offset;
  } calls[] = {FH_DRIVER_CALLS(FH_NAME)};
#undef FH_NAME
  const char* missing = NULL;
  for (size_t i = 0; i < sizeof calls / sizeof *calls; ++i)
    if (!look_up(library, calls[i].name, (char*)driver + calls[i].offset)) missing = calls[i].name;
  look_up(library, "ptxsimDeclare", (void*)&driver->ptxsimDeclare);
  look_up(library, "ptxsimRetire", (void*)&driver->ptxsimRetire);
  return missing;
}

fh_status fh_driver_open(fh_driver* driver, int64_t least_version, fh_message* message) {
  /* The library is never closed, because the driver leaves threads and exit handlers behind. */
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == NULL)
    return fh_fail(message, FH_UNSUPPORTED,
                   "the model was compiled for an NVIDIA GPU, but there is no driver for one (%s)",
                   dlerror());
  const char* missing = look_up_all(library, driver);

  const int least = least_version > OLDEST_VERSION ? (int)least_version : OLDEST_VERSION;
  int version = 0;
  if (driver->cuDriverGetVersion != NULL && driver->cuDriverGetVersion(&version) == 0 && version < least)
    return fh_fail(message, FH_UNSUPPORTED,
                   "the GPU's driver is too old: it is for CUDA %d.%d, and the model needs %d.%d",
                   version / 1000, version % 1000 / 10, least / 1000, least % 1000 / 10);
  driver->version = version;
  if (missing != NULL) return fh_fail(message, FH_UNSUPPORTED, "the GPU's driver lacks the call %s", missing);

  const int result = driver->cuInit(0);
  if (result == 0) return FH_OK;
  return fh_fail(message, FH_UNSUPPORTED,
                 "the model was compiled for an NVIDIA GPU, but the driver %s: %s (%d)",
                 result == CUDA_ERROR_NO_DEVICE ? "finds none" : "does not start",
                 fh_result_name(driver, result), result);
}

fh_attempt fh_enter(const fh_driver* driver, void* context, fh_message* message) {
  fh_attempt attempt = {.driver = driver, .message = message};
  FH_TRY(&attempt, cuCtxPushCurrent_v2, context);
  attempt.entered = attempt.status == FH_OK;
  return attempt;
}

fh_status fh_leave(fh_attempt* attempt) {
  void* context = NULL;
  if (attempt->entered) FH_FINALLY(attempt, cuCtxPopCurrent_v2, &context);
  return attempt->status;
}

void* fh_allocate_zeros(fh_attempt* attempt, int64_t count, size_t size) {
  if (attempt->status != FH_OK) return NULL;
  void* memory = calloc(count > 0 ? count : 1, size);
  if (memory == NULL) attempt->status = fh_fail(attempt->message, FH_NO_RESOURCES, "out of memory");
  return memory;
}

static size_t free_bytes(fh_attempt* attempt) {
  size_t available = 0, total = 0;
  FH_TRY(attempt, cuMemGetInfo_v2, &available, &total);
  return available;
}

static void lack_room(fh_attempt* attempt, size_t needed, size_t available, const char* purpose) {
  if (attempt->status != FH_OK) return;
  const size_t mebibyte = (size_t)1 << 20;
  attempt->status = fh_fail(attempt->message, FH_NO_RESOURCES,
                            "the GPU has too little memory for %s: %zu MiB are needed, and %zu MiB are free",
                            purpose, (needed + mebibyte - 1) / mebibyte, available / mebibyte);
}

void fh_require_room(fh_attempt* attempt, int64_t bytes, const char* purpose) {
  const size_t available = free_bytes(attempt);
  if ((size_t)bytes > available) lack_room(attempt, bytes, available, purpose);
}

fh_address fh_allocate(fh_attempt* attempt, int64_t bytes, const char* purpose) {
  if (attempt->status != FH_OK || bytes == 0) return 0;
  fh_address address = 0;
  const int result = attempt->driver->cuMemAlloc_v2(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) lack_room(attempt, bytes, free_bytes(attempt), purpose);
  return fh_succeeded(attempt, "cuMemAlloc_v2", result) ? address : 0;
}

void fh_release(fh_attempt* attempt, fh_address address) {
  if (address != 0) FH_FINALLY(attempt, cuMemFree_v2, address);
}

void fh_declare(fh_attempt* attempt, fh_address address, int64_t bytes, void* stream) {
  if (attempt->driver->ptxsimDeclare != NULL && bytes > 0)
    FH_TRY(attempt, ptxsimDeclare, address, bytes, stream);
}

void fh_retire(fh_attempt* attempt, fh_address address, int64_t bytes, void* stream) {
  if (attempt->driver->ptxsimRetire != NULL && bytes > 0)
    FH_TRY(attempt, ptxsimRetire, address, bytes, stream);
}
