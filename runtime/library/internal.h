/* What the files of a library's runtime share. fhc exports the symbols that begin with fhlib_, under the
 * library's own prefix, and makes all others local. */
#ifndef FH_RUNTIME_LIBRARY_INTERNAL_H
#define FH_RUNTIME_LIBRARY_INTERNAL_H

#include "runtime/core/device.h"
#include "runtime/core/internal.h"
#include "runtime/core/packed.h"
#include "runtime/library/api.h"
#include "runtime/library/tables.h"

#include <stdatomic.h>
#include <stdbool.h>

/* The public status and message are the core's, with two more codes. */
_Static_assert((long)FHLIB_DEVICE_FAILED == (long)FH_DEVICE_FAILED &&
                   sizeof(fhlib_message) == sizeof(fh_message),
               "the interface follows the core");
#define FH_CORE(message) ((fh_message*)(message))
#define FH_FAIL(message, status, ...)                                                                        \
  ((void)fh_fail(FH_CORE(message), FH_OK, __VA_ARGS__), (fhlib_status)(status))

/* The functions of runtime/core/device.h. */
typedef struct fh_gpu_calls {
  /* NOLINTBEGIN(readability-redundant-parentheses): __typeof__ needs them */
  __typeof__(fh_device_open)* open;
  __typeof__(fh_device_close)* close;
  __typeof__(fh_device_attach)* attach;
  __typeof__(fh_device_detach)* detach;
  __typeof__(fh_device_reset_state)* reset_state;
  __typeof__(fh_device_read_state)* read_state;
  __typeof__(fh_device_write_state)* write_state;
  /* NOLINTEND(readability-redundant-parentheses) */
} fh_gpu_calls;

extern const fh_gpu_calls fh_library_gpu;

/* ---- Packed files ---- */

typedef struct fh_weight_set {
  bool is_loaded;
  const char* weights;
  const char* records;
  size_t record_bytes;
  void* mapping; /* if the set is a file */
  size_t mapping_bytes;
  fh_device* device; /* if the model is for a GPU */
} fh_weight_set;

/* `name` is for messages. */
fhlib_status fh_parse_packed(const char* bytes, size_t size, const char* name, fh_weight_set* set,
                             fhlib_message* message);
fhlib_status fh_map_packed(const char* path, fh_weight_set* set, fhlib_message* message);
fhlib_status fh_file_error(fhlib_message* message, const char* verb, const char* path, int error);

/* ---- Sharing weights ---- */

/* A set with the count of those who use it. */
typedef struct fh_weight_slot {
  fh_weight_set set;
  atomic_long users;
} fh_weight_slot;

/* The current set, which stays until fh_let_go. Never waits. */
fhlib_status fh_hold(fhlib_weights* weights, fh_weight_slot** slot, fhlib_message* message);
void fh_let_go(fh_weight_slot* slot);
/* Counts a context that comes to a GPU's weights, or leaves them. */
void fh_count_attached(fhlib_weights* weights, int change);
/* Stands in for null. */
fhlib_status fh_default_weights(fhlib_weights** weights, fhlib_message* message);

/* ---- Contexts ---- */

struct fhlib_context {
  fh_context core;
  fh_pool pool;
  fhlib_weights* weights;
  fh_weight_slot* held; /* between fh_begin and fh_end */
  int64_t* sizes;
  void* allocations[2];
  atomic_bool is_busy;
};
_Static_assert(sizeof(fhlib_context) <= FH_CONTEXT_HEAD_BYTES, "the generated headers count on this");

/* Takes the context, and one set of weights, for one operation. If that succeeds, fh_end must follow. */
fhlib_status fh_begin(fhlib_context* context, fhlib_message* message);
/* Returns `status`. */
fhlib_status fh_end(fhlib_context* context, int status);

/* Between the two: brings a GPU's state into the context's memory. */
fhlib_status fh_fetch_state(fhlib_context* context, fhlib_message* message);

#endif
