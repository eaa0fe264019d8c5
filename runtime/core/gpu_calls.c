/* This table has a file of its own, so that the code for a GPU is linked only where fh_gpu is used. */
#include "runtime/core/context.h"

const fh_gpu_calls fh_gpu = {fh_device_open,        fh_device_close,         fh_device_attach,
                             fh_device_detach,      fh_device_reset_state,   fh_device_read_state,
                             fh_device_write_state, fh_device_transfer_state};
