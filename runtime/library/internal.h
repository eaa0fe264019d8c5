/* What the files of a library's runtime share. fhc exports the symbols that begin with fhlib_, under the
 * library's own prefix, and makes all others local. */
#ifndef FH_RUNTIME_LIBRARY_INTERNAL_H
#define FH_RUNTIME_LIBRARY_INTERNAL_H

#include "runtime/core/context.h"
#include "runtime/core/internal.h"
#include "runtime/core/packed.h"
#include "runtime/library/api.h"
#include "runtime/library/tables.h"

#include <stdatomic.h>
#include <stdbool.h>

/* The public status and message have the layout of the core's, so a cast converts them. */
_Static_assert((long)FHLIB_FILE_ERROR == (long)FH_FILE_ERROR && sizeof(fhlib_message) == sizeof(fh_message),
               "the interface follows the core");
#define FH_CORE(message) ((fh_message*)(message))
#define FH_FAIL(message, status, ...)                                                                        \
  ((void)fh_fail(FH_CORE(message), FH_OK, __VA_ARGS__), (fhlib_status)(status))

/* ---- Sharing weights ---- */

typedef struct fh_weight_set {
  fh_packed packed;
  fh_device* device; /* if the model is for a GPU */
  uint64_t number;   /* counts the loads from 1; it is 0 where nothing is loaded */
} fh_weight_set;

/* A set of weights, with a count of the calls that use it. */
typedef struct fh_weight_slot {
  fh_weight_set set;
  atomic_long users;
} fh_weight_slot;

/* Takes a reference to the current set, which stays valid until fh_let_go. It never waits. */
fhlib_status fh_hold(fhlib_weights* weights, fh_weight_slot** slot, fhlib_message* message);
void fh_let_go(fh_weight_slot* slot);
/* Counts the contexts that use weights on a GPU, which cannot be swapped while there are any. */
void fh_count_attached(fhlib_weights* weights, int change);
/* Gives the embedded weights, for a caller that passed null. */
fhlib_status fh_default_weights(fhlib_weights** weights, fhlib_message* message);

/* ---- Contexts ---- */

struct fhlib_context {
  fh_context core;
  fh_pool pool;
  fhlib_weights* weights;
  fh_weight_slot* held; /* between fh_begin and fh_end */
  uint64_t set_number;  /* The number of the set of weights that the state belongs to. */
  uint64_t owner;       /* the chats whose tokens the state holds, or 0 once anything else has changed it */
  int64_t* sizes;
  void* allocations[2];
  atomic_bool is_busy;
};
_Static_assert(sizeof(fhlib_context) <= FH_CONTEXT_HEAD_BYTES, "the generated headers count on this");

/* Takes the context, and one set of weights, for one operation. If that succeeds, fh_end must follow. */
fhlib_status fh_begin(fhlib_context* context, fhlib_message* message);
/* Releases what fh_begin took, and returns `status`. */
fhlib_status fh_end(fhlib_context* context, int status);

#endif
