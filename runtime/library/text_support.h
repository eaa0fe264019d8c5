/* These functions are exported by a model's library only so that its text library can call them. */
#ifndef FH_RUNTIME_LIBRARY_TEXT_SUPPORT_H
#define FH_RUNTIME_LIBRARY_TEXT_SUPPORT_H

#include "runtime/core/runtime.h"
#include "runtime/library/api.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

const fh_model* fhlib_internal_model(void);

/* Shows `read` the records of the current weights, which last until it returns, and gives its status. */
fhlib_status fhlib_internal_records(fhlib_weights* weights,
                                    fhlib_status (*read)(void* data, const char* records, size_t size),
                                    void* data, fhlib_message* message);

/* What the chats of a context ask of it: a call of an entry from tokens to logits, or else transfers. */
typedef struct fh_feed {
  uint64_t owner; /* This identifies the chats' scheduler, and is never 0. */
  const fh_entry* entry;
  const int64_t* sizes; /* all of the model's */
  const void* tokens;
  void* logits;
  const fh_transfer* transfers;
  int64_t transfer_count;
} fh_feed;

/* Carries out `feed` if nothing but its owner has changed the state. Otherwise `is_fed` becomes false and the
 * state is handed to that owner, which must then feed its tokens again from the start. */
fhlib_status fhlib_internal_feed(fhlib_context* context, const fh_feed* feed, bool* is_fed,
                                 fhlib_message* message);

#ifdef __cplusplus
}
#endif

#endif
