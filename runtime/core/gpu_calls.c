/* A file of its own, so that only what names fh_gpu links the code for a GPU. */
#include "runtime/core/context.h"

const fh_gpu_calls fh_gpu = {fh_device_open,       fh_device_close,       fh_device_attach,
                             fh_device_detach,     fh_device_reset_state, fh_device_read_state,
                             fh_device_write_state};
