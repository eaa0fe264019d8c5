/* Opens, resets and closes a context, in the same way for a program and a library. A context runs on
 * threads or on a GPU, and these functions reach its state in either place. The caller provides the
 * memory. */
#ifndef FH_RUNTIME_CORE_CONTEXT_H
#define FH_RUNTIME_CORE_CONTEXT_H

#include "runtime/core/device.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The functions of device.h. They are reached by pointers, so that a library for the CPU links none. */
typedef struct fh_gpu_calls {
  /* NOLINTBEGIN(readability-redundant-parentheses): __typeof__ needs them */
  __typeof__(fh_device_open)* open;
  __typeof__(fh_device_close)* close;
  __typeof__(fh_device_attach)* attach;
  __typeof__(fh_device_detach)* detach;
  __typeof__(fh_device_reset_state)* reset_state;
  __typeof__(fh_device_read_state)* read_state;
  __typeof__(fh_device_write_state)* write_state;
  __typeof__(fh_device_transfer_state)* transfer_state;
  /* NOLINTEND(readability-redundant-parentheses) */
} fh_gpu_calls;

extern const fh_gpu_calls fh_gpu;

/* Where calls run: on `device` if it is set, or else on `pool`, or else on `threads` of the context's own. */
typedef struct fh_placement {
  int threads;
  const fh_pool* pool;
  const fh_gpu_calls* gpu;
  fh_device* device;
} fh_placement;

/* If this succeeds, fh_context_close must follow. Closing a context that is all zeros does nothing. */
fh_status fh_context_open(fh_context* context, const fh_model* model, const fh_memory* memory,
                          const fh_placement* placement, fh_message* message);
void fh_context_close(fh_context* context);

/* Makes the state zeros, and starts the trained parameters from the weights. With `is_zeroed` the caller has
 * cleared fh_memory::state already, as it may by giving pages back. */
fh_status fh_reset_state(fh_context* context, bool is_zeroed, fh_message* message);
/* Brings a GPU's state into fh_memory::state. */
fh_status fh_fetch_state(const fh_context* context, fh_message* message);
/* `state` has fh_model::state_bytes, and may be fh_memory::state itself. */
fh_status fh_replace_state(fh_context* context, const void* state, fh_message* message);
/* Does the transfers in order. The ranges of a copy must not overlap. */
fh_status fh_transfer_state(fh_context* context, const fh_transfer* transfers, int64_t count,
                            fh_message* message);

/* Whether a trained parameter in fh_memory::state differs from its value in the weights. */
bool fh_has_learnt(const fh_context* context);
/* After fh_memory::weights has changed, takes the trained parameters from there, so that the context holds
 * one model and not parts of two. If that changes any, the optimizer starts again too. Other state stays. */
void fh_adopt_weights(fh_context* context);

#ifdef __cplusplus
}
#endif

#endif
