/* A saved state is a head, and then the state as it lies in memory. */
#include "runtime/library/internal.h"

#include <inttypes.h>
#include <string.h>

enum { STATE_VERSION = 2 };

typedef struct state_head {
  char magic[8];
  uint64_t version;
  uint64_t signature;
  uint64_t bytes;
  /* The head of version 1 ends here. The fields below identify the settings and the frozen parameters that
   * the state was trained with, and are zeros if it trains nothing. */
  uint64_t settings_hash;
  char frozen[24]; /* FH_FROZEN_RECORD */
} state_head;
_Static_assert(sizeof(state_head) == FH_STATE_HEAD_BYTES, "the generated headers count on this");

static size_t head_bytes(uint64_t version) {
  return version == 1 ? offsetof(state_head, settings_hash) : sizeof(state_head);
}

static state_head own_head(const fhlib_context* context) {
  state_head head = {"FHSTATE", STATE_VERSION, fh_compiled_library.state_signature,
                     fh_compiled_model.state_bytes, fh_compiled_library.settings_hash};
  const fh_bytes frozen = fh_value_of(context->held->set.packed.records, FH_FROZEN_RECORD);
  if (frozen.size <= sizeof head.frozen) memcpy(head.frozen, frozen.data, frozen.size);
  return head;
}

fhlib_status fhlib_state_reset(fhlib_context* context, fhlib_message* message) {
  const fhlib_status status = fh_begin(context, message);
  if (status != FHLIB_OK) return status;
  context->owner = 0;
  return fh_end(context, fh_reset_state(&context->core, false, FH_CORE(message)));
}

fhlib_status fhlib_state_save(fhlib_context* context, void* bytes, size_t size, fhlib_message* message) {
  const size_t needed = sizeof(state_head) + fh_compiled_model.state_bytes;
  if (bytes == NULL || size < needed)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "a saved state needs %zu bytes, but was given %zu", needed,
                   bytes != NULL ? size : 0);
  fhlib_status status = fh_begin(context, message);
  if (status != FHLIB_OK) return status;
  status = (fhlib_status)fh_fetch_state(&context->core, FH_CORE(message));
  if (status == FHLIB_OK) {
    const state_head head = own_head(context);
    memcpy(bytes, &head, sizeof head);
    memcpy((char*)bytes + sizeof head, context->core.memory.state, head.bytes);
  }
  return fh_end(context, status);
}

static fhlib_status restore(fhlib_context* context, const char* bytes, size_t size, fhlib_message* message) {
  const state_head own = own_head(context);
  state_head head = own;
  memcpy(&head, bytes, size < head_bytes(1) ? size : head_bytes(1));
  if (memcmp(head.magic, own.magic, sizeof own.magic) != 0)
    return FH_FAIL(message, FHLIB_BAD_DATA, "these bytes are not a saved state");
  if (head.version < 1 || head.version > STATE_VERSION)
    return FH_FAIL(message, FHLIB_BAD_DATA,
                   "the saved state has format version %" PRIu64 ", and this library reads versions up to %d",
                   head.version, STATE_VERSION);
  /* Version 1 lacks the state that the DSL has added since, which lies last. */
  if (head.signature != own.signature || head.bytes > own.bytes ||
      (head.version > 1 && head.bytes < own.bytes))
    return FH_FAIL(message, FHLIB_BAD_DATA, "the saved state is another model's: its signature differs");
  const size_t start = head_bytes(head.version);
  if (size < start + head.bytes)
    return FH_FAIL(message, FHLIB_BAD_DATA, "the saved state is truncated: it has %zu of %" PRIu64 " bytes",
                   size, start + head.bytes);

  memcpy(&head, bytes, start);
  if (head.settings_hash != own.settings_hash)
    return FH_FAIL(message, FHLIB_BAD_DATA,
                   "the saved state was trained with other settings than this library's");
  if (head.frozen[0] != '\0' && own.frozen[0] != '\0' &&
      memcmp(head.frozen, own.frozen, sizeof own.frozen) != 0)
    return FH_FAIL(message, FHLIB_BAD_DATA,
                   "the saved state was trained beside other frozen parameters than those that are loaded");
  context->owner = 0;
  char* state = context->core.memory.state;
  memcpy(state, bytes + start, head.bytes);
  memset(state + head.bytes, 0, own.bytes - head.bytes);
  return (fhlib_status)fh_replace_state(&context->core, state, FH_CORE(message));
}

fhlib_status fhlib_state_restore(fhlib_context* context, const void* bytes, size_t size,
                                 fhlib_message* message) {
  if (bytes == NULL) return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the saved state is a null pointer");
  const fhlib_status status = fh_begin(context, message);
  return status != FHLIB_OK ? status : fh_end(context, restore(context, bytes, size, message));
}
