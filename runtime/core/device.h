/* Runs a model that was compiled for an NVIDIA GPU. The driver, libcuda.so.1, is opened when it is first
 * needed. Any thread may call these functions, and its current CUDA context is left as it was.
 *
 *   fh_device_open(model, packed_weights, &device, &message);
 *   fh_context_init(&context, model, &memory, NULL, &message);
 *   fh_device_attach(&context, device, 0, &message);
 *   fh_call(&context, ...);                      with the host's pointers, as for the CPU
 */
#ifndef FH_RUNTIME_CORE_DEVICE_H
#define FH_RUNTIME_CORE_DEVICE_H

#include "runtime/core/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model's kernels and weights on a GPU. Contexts may share it, even at the same time. The GPU is the first,
 * unless a launcher such as mpirun started several ranks on this machine: they take the GPUs in turn. */
typedef struct fh_device fh_device;

/* The driver compiles PTX that it has not cached, which can take many seconds. From now on fh_device_open
 * calls `watcher` with 1 before it hands over the PTX, and with 0 when the kernels are ready. This holds for
 * the whole process, and so is for programs rather than libraries. A null watcher ends it. */
void fh_device_watch_loading(void (*watcher)(void* data, int is_loading), void* data);

/* Is there a driver and a GPU, new enough and with room for the model? fh_device_open checks this too. */
fh_status fh_check_device(const fh_model* model, fh_message* message);

/* Uploads the weights, which the host may then free. */
fh_status fh_device_open(const fh_model* model, const void* weights, fh_device** result, fh_message* message);

/* Every context must have been detached. */
void fh_device_close(fh_device* device);

/* Gives a context its own initial state and its own arena on the device. A launch has at most `max_blocks`
 * blocks, unless its kernel needs more; 0 means enough to fill the GPU. The results do not depend on that
 * number.
 *
 * A call then allocates only if its inputs or outputs are larger than ever before, or if it must capture a
 * graph. After FH_DEVICE_FAILED, the state is lost. */
fh_status fh_device_attach(fh_context* context, fh_device* device, int max_blocks, fh_message* message);

/* Frees what fh_device_attach and the calls allocated. Does nothing to a context that is not attached. */
void fh_device_detach(fh_context* context);

/* These need an attached context. `state` has fh_model::state_bytes. */
fh_status fh_device_reset_state(const fh_context* context, fh_message* message);
fh_status fh_device_read_state(const fh_context* context, void* state, fh_message* message);
fh_status fh_device_write_state(const fh_context* context, const void* state, fh_message* message);
fh_status fh_device_transfer_state(const fh_context* context, const fh_transfer* transfers, int64_t count,
                                   fh_message* message);

#ifdef __cplusplus
}
#endif

#endif
