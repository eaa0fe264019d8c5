/* Finds the GPU, and puts a model's kernels and weights on it. */
#include "runtime/core/device_internal.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BLOCKS_PER_MULTIPROCESSOR = 8 };

static void (*loading_watcher)(void* data, int is_loading);
static void* watcher_data;

void fh_device_watch_loading(void (*watcher)(void* data, int is_loading), void* data) {
  loading_watcher = watcher;
  watcher_data = data;
}

/* Gives this process's number among the ranks on its machine. Launchers nest, as when mpirun runs inside a
 * Slurm job, and the process inherits the variables of both. So the inner launchers' variables are tried
 * first. */
static long local_rank(void) {
  static const char variables[][32] = {"LOCAL_RANK",
                                       "OMPI_COMM_WORLD_LOCAL_RANK",
                                       "MPI_LOCALRANKID",
                                       "MV2_COMM_WORLD_LOCAL_RANK",
                                       "JSM_NAMESPACE_LOCAL_RANK",
                                       "PALS_LOCAL_RANKID",
                                       "FLUX_TASK_LOCAL_ID",
                                       "SLURM_LOCALID"};
  for (size_t i = 0; i < sizeof variables / sizeof *variables; ++i) {
    const char* text = getenv(variables[i]);
    char* end = NULL;
    const long rank = text != NULL ? strtol(text, &end, 10) : -1;
    if (rank >= 0 && end != text) return rank;
  }
  return 0;
}

/* Ranks share GPUs if they outnumber them. Where the launcher shows each rank only its own, that is GPU 0. */
static void choose_gpu(fh_attempt* attempt, fh_device* device) {
  int count = 0;
  FH_TRY(attempt, cuDeviceGetCount, &count);
  FH_TRY(attempt, cuDeviceGet, &device->gpu, count > 0 ? (int)(local_rank() % count) : 0);
}

/* The last fallback set of kernels is the one that runs on the oldest driver. */
static int64_t least_driver_version(const fh_device_model* kernels) {
  while (kernels->fallback != NULL) kernels = kernels->fallback;
  return kernels->driver_version;
}

static bool runs_on(const fh_device_model* kernels, int capability) {
  return kernels->compute_capability == FH_HOPPER ? capability == FH_HOPPER
                                                  : capability >= kernels->compute_capability;
}

static void choose_kernels(fh_attempt* attempt, fh_device* device) {
  int major = 0, minor = 0;
  char name[96] = "";
  FH_TRY(attempt, cuDeviceGetName, name, sizeof name, device->gpu);
  FH_TRY(attempt, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device->gpu);
  FH_TRY(attempt, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device->gpu);
  const int capability = (10 * major) + minor;
  device->kernels = device->model->device;
  for (; device->kernels->fallback != NULL; ++device->set) {
    if (runs_on(device->kernels, capability) && device->kernels->driver_version <= device->driver.version)
      break;
    device->kernels = device->kernels->fallback;
  }
  if (attempt->status != FH_OK || runs_on(device->kernels, capability)) return;
  const int64_t wanted = device->kernels->compute_capability;
  attempt->status =
      fh_fail(attempt->message, FH_UNSUPPORTED,
              "the GPU is too %s: %s is sm_%d, and the model was compiled for sm_%" PRId64 "%s",
              capability < wanted ? "old" : "new", name, capability, wanted,
              wanted == FH_HOPPER ? " alone; --target cuda serves every GPU from sm_80 on" : "");
}

/* Leaves the primary context retained in `device`, if it gets that far. */
static fh_status find_gpu(fh_device* device, fh_message* message) {
  const fh_model* model = device->model;
  fh_attempt attempt = {
      .driver = &device->driver, .message = message, .status = fh_check_model(model, message)};
  if (attempt.status != FH_OK) return attempt.status;
  if (model->device == NULL) return fh_fail(message, FH_BAD_ARGUMENT, "the model was compiled for the CPU");

  attempt.status = fh_driver_open(&device->driver, least_driver_version(model->device), message);
  choose_gpu(&attempt, device);
  choose_kernels(&attempt, device);
  FH_TRY(&attempt, cuDeviceGetAttribute, &device->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
         device->gpu);
  void* context = NULL;
  FH_TRY(&attempt, cuDevicePrimaryCtxRetain, &context, device->gpu);
  if (attempt.status != FH_OK) return attempt.status;
  device->context = context;

  attempt = fh_enter(&device->driver, context, message);
  fh_require_room(&attempt, model->weight_bytes + model->state_bytes + device->kernels->arena_bytes,
                  "the weights, the state and the arena");
  return fh_leave(&attempt);
}

static void load_module(fh_attempt* attempt, fh_device* device) {
  if (attempt->status != FH_OK) return;
  char log[sizeof(fh_message)] = "";
  int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log,
                    (void*)(sizeof log - 1)}; // NOLINT(performance-no-int-to-ptr): the driver's convention
  void* module = NULL;
  const int result = device->driver.cuModuleLoadDataEx(&module, device->kernels->ptx, 2, options, values);
  if (result == 0)
    device->module = module;
  else
    attempt->status =
        fh_fail(attempt->message, FH_UNSUPPORTED, "the model's kernels do not load: %s (%d)%s%s",
                fh_result_name(&device->driver, result), result, log[0] ? ": " : "", log);
}

static void find_kernel(fh_attempt* attempt, const fh_device* device, const fh_kernel* kernel,
                        void** function) {
  FH_TRY(attempt, cuModuleGetFunction, function, device->module, kernel->name);
  if (attempt->status != FH_OK || kernel->shared_bytes == 0) return;
  /* Without this, static and dynamic shared memory together may not pass 48 KB. */
  const int result = device->driver.cuFuncSetAttribute(
      *function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)kernel->shared_bytes);
  if (result != 0)
    attempt->status =
        fh_fail(attempt->message, FH_UNSUPPORTED,
                "the GPU cannot give kernel '%s' %" PRId64 " bytes of shared memory: %s (%d)", kernel->name,
                kernel->shared_bytes, fh_result_name(&device->driver, result), result);
}

/* Counts the blocks that fill the GPU. On Hopper a launch may overlap the one before it, but only once all
 * of that one's blocks have started, so a launch gets no more blocks than can be resident at once. Other
 * GPUs get a fixed number for each multiprocessor, which leaves spare blocks to balance the load. */
static void count_filling_blocks(fh_attempt* attempt, const fh_device* device, const fh_kernel* kernel,
                                 fh_function* function) {
  int resident = BLOCKS_PER_MULTIPROCESSOR;
  if (device->kernels->compute_capability == FH_HOPPER)
    FH_TRY(attempt, cuOccupancyMaxActiveBlocksPerMultiprocessor, &resident, function->handle,
           (int)kernel->threads, kernel->shared_bytes);
  function->filling_blocks = (int64_t)resident * device->multiprocessors;
}

static fh_status load(fh_device* device, const void* weights, fh_message* message) {
  const fh_model* model = device->model;
  const fh_device_model* tables = device->kernels;
  fh_attempt attempt = fh_enter(&device->driver, device->context, message);
  device->functions = fh_allocate_zeros(&attempt, tables->kernel_count, sizeof(fh_function));
  if (loading_watcher != NULL) loading_watcher(watcher_data, 1);
  if (tables->kernel_count > 0) load_module(&attempt, device);
  for (int64_t i = 0; attempt.status == FH_OK && i < tables->kernel_count; ++i) {
    find_kernel(&attempt, device, &tables->kernels[i], &device->functions[i].handle);
    count_filling_blocks(&attempt, device, &tables->kernels[i], &device->functions[i]);
  }
  if (loading_watcher != NULL) loading_watcher(watcher_data, 0);

  device->weights = fh_allocate(&attempt, model->weight_bytes, "the weights");
  if (device->weights != 0) {
    FH_TRY(&attempt, cuMemcpyHtoDAsync_v2, device->weights, weights, model->weight_bytes, NULL);
    FH_TRY(&attempt, cuStreamSynchronize, NULL);
  }
  return fh_leave(&attempt);
}

static void unload(fh_device* device) {
  if (device->context == NULL) return;
  fh_attempt attempt = fh_enter(&device->driver, device->context, NULL);
  fh_release(&attempt, device->weights);
  if (device->module != NULL) FH_FINALLY(&attempt, cuModuleUnload, device->module);
  fh_leave(&attempt);
  FH_FINALLY(&attempt, cuDevicePrimaryCtxRelease_v2, device->gpu);
  free(device->functions);
}

fh_status fh_check_device(const fh_model* model, fh_message* message) {
  fh_device device = {.model = model};
  const fh_status status = find_gpu(&device, message);
  unload(&device);
  return status;
}

fh_status fh_device_open(const fh_model* model, const void* weights, fh_device** result,
                         fh_message* message) {
  *result = NULL;
  if (weights == NULL && model->weight_bytes > 0)
    return fh_fail(message, FH_BAD_ARGUMENT, "no memory was given for the weights");
  fh_device* device = calloc(1, sizeof *device);
  if (device == NULL) return fh_fail(message, FH_NO_RESOURCES, "out of memory");
  device->model = model;
  fh_status status = find_gpu(device, message);
  if (status == FH_OK) status = load(device, weights, message);
  if (status == FH_OK)
    *result = device;
  else
    fh_device_close(device);
  return status;
}

void fh_device_close(fh_device* device) {
  if (device != NULL) unload(device);
  free(device);
}
