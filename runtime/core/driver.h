/* The part of CUDA's driver API that the runtime uses, declared here so that no toolkit is needed. */
#ifndef FH_RUNTIME_CORE_DRIVER_H
#define FH_RUNTIME_CORE_DRIVER_H

#include "runtime/core/internal.h"

#include <stdbool.h>
#include <stddef.h>

typedef uint64_t fh_address; /* on the device */

enum {
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NO_DEVICE = 100,
  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  CU_JIT_ERROR_LOG_BUFFER = 5,
  CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,
  CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
  CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
  CU_STREAM_NON_BLOCKING = 1
};

/* CUlaunchAttribute, whose value is a union of 64 bytes. */
typedef struct fh_launch_attribute {
  int id;
  union {
    int flag;
    uint64_t padding[8];
  } value;
} fh_launch_attribute;

/* CUlaunchConfig */
typedef struct fh_launch_config {
  unsigned grid[3], block[3];
  unsigned shared_bytes;
  void* stream;
  fh_launch_attribute* attributes;
  unsigned attribute_count;
} fh_launch_config;

/* Handles are pointers, and devices and enumerations are ints. Where a name ends in _v2, the plain one is an
 * older call with other types. */
#define FH_DRIVER_CALLS(X)                                                                                   \
  X(cuDriverGetVersion, int* version)                                                                        \
  X(cuGetErrorName, int result, const char** name)                                                           \
  X(cuInit, unsigned flags)                                                                                  \
  X(cuDeviceGetCount, int* count)                                                                            \
  X(cuDeviceGet, int* device, int ordinal)                                                                   \
  X(cuDeviceGetName, char* name, int size, int device)                                                       \
  X(cuDeviceGetAttribute, int* value, int attribute, int device)                                             \
  X(cuDevicePrimaryCtxRetain, void** context, int device)                                                    \
  X(cuDevicePrimaryCtxRelease_v2, int device)                                                                \
  X(cuCtxPushCurrent_v2, void* context)                                                                      \
  X(cuCtxPopCurrent_v2, void** context)                                                                      \
  X(cuMemGetInfo_v2, size_t* free, size_t* total)                                                            \
  X(cuMemAlloc_v2, fh_address* address, size_t bytes)                                                        \
  X(cuMemFree_v2, fh_address address)                                                                        \
  X(cuMemAllocHost_v2, void** pinned, size_t bytes)                                                          \
  X(cuMemFreeHost, void* pinned)                                                                             \
  X(cuMemcpyHtoDAsync_v2, fh_address to, const void* from, size_t bytes, void* stream)                       \
  X(cuMemcpyDtoHAsync_v2, void* to, fh_address from, size_t bytes, void* stream)                             \
  X(cuMemcpyDtoDAsync_v2, fh_address to, fh_address from, size_t bytes, void* stream)                        \
  X(cuMemsetD8Async, fh_address to, unsigned char value, size_t bytes, void* stream)                         \
  X(cuModuleLoadDataEx, void** module, const void* image, unsigned count, int* options, void** values)       \
  X(cuModuleUnload, void* module)                                                                            \
  X(cuModuleGetFunction, void** function, void* module, const char* name)                                    \
  X(cuFuncSetAttribute, void* function, int attribute, int value)                                            \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int* blocks, void* function, int threads, size_t shared)    \
  X(cuLaunchKernelEx, const fh_launch_config* config, void* function, void** arguments, void** extra)        \
  X(cuStreamCreate, void** stream, unsigned flags)                                                           \
  X(cuStreamDestroy_v2, void* stream)                                                                        \
  X(cuStreamSynchronize, void* stream)                                                                       \
  X(cuStreamBeginCapture_v2, void* stream, int mode)                                                         \
  X(cuStreamEndCapture, void* stream, void** graph)                                                          \
  X(cuGraphInstantiateWithFlags, void** executable, void* graph, unsigned long long flags)                   \
  X(cuGraphLaunch, void* executable, void* stream)                                                           \
  X(cuGraphDestroy, void* graph)                                                                             \
  X(cuGraphExecDestroy, void* executable)

typedef struct fh_driver {
#define FH_DECLARE(name, ...) int (*name)(__VA_ARGS__);
  FH_DRIVER_CALLS(FH_DECLARE)
#undef FH_DECLARE
  int version; /* as cuDriverGetVersion counts */
  /* Only the simulated driver of tests/ptxsim has these, with which it checks that kernels touch only live
   * buffers. With a real driver they are null. */
  int (*ptxsimDeclare)(fh_address address, size_t bytes, void* stream);
  int (*ptxsimRetire)(fh_address address, size_t bytes, void* stream);
} fh_driver;

/* A series of the driver's calls. It keeps the first failure, and FH_TRY does nothing after one. */
typedef struct fh_attempt {
  const fh_driver* driver;
  fh_message* message;
  fh_status status;
  bool entered; /* a context was made current */
} fh_attempt;

#define FH_TRY(attempt, call, ...)                                                                           \
  ((void)((attempt)->status == FH_OK && fh_succeeded(attempt, #call, (attempt)->driver->call(__VA_ARGS__))))

/* For calls that clean up, and so are made even after a failure. */
#define FH_FINALLY(attempt, call, ...)                                                                       \
  ((void)fh_succeeded(attempt, #call, (attempt)->driver->call(__VA_ARGS__)))

bool fh_succeeded(fh_attempt* attempt, const char* call, int result);
const char* fh_result_name(const fh_driver* driver, int result);

/* Opens the driver and starts it. `least_version` counts as cuDriverGetVersion does. */
fh_status fh_driver_open(fh_driver* driver, int64_t least_version, fh_message* message);

/* Makes `context` current in this thread until fh_leave, which returns the attempt's status. */
fh_attempt fh_enter(const fh_driver* driver, void* context, fh_message* message);
fh_status fh_leave(fh_attempt* attempt);

/* Zeroed memory of the host, or null after a failure. */
void* fh_allocate_zeros(fh_attempt* attempt, int64_t count, size_t size);

/* These take a `purpose` for the message, such as "the weights". An allocation of 0 bytes has the address
 * 0. */
void fh_require_room(fh_attempt* attempt, int64_t bytes, const char* purpose);
fh_address fh_allocate(fh_attempt* attempt, int64_t bytes, const char* purpose);
void fh_release(fh_attempt* attempt, fh_address address);

/* fh_declare tells the simulated driver that a buffer is now live and uninitialised, and fh_retire that
 * all buffers within a range are dead. With a real driver they do nothing. */
void fh_declare(fh_attempt* attempt, fh_address address, int64_t bytes, void* stream);
void fh_retire(fh_attempt* attempt, fh_address address, int64_t bytes, void* stream);

#endif
