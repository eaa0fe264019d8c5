/* Linked only into a library for a GPU. */
#include "runtime/library/internal.h"

const fh_gpu_calls fh_library_gpu = {fh_device_open,       fh_device_close,       fh_device_attach,
                                     fh_device_detach,     fh_device_reset_state, fh_device_read_state,
                                     fh_device_write_state};
