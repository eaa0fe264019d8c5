/* A saved state is a head, and then the state as it lies in memory. */
#include "runtime/library/internal.h"

#include <inttypes.h>
#include <string.h>

typedef struct state_head {
  char magic[8];
  uint64_t version;
  uint64_t signature;
  uint64_t bytes;
} state_head;
_Static_assert(sizeof(state_head) == FH_STATE_HEAD_BYTES, "the generated headers count on this");

static state_head own_head(void) {
  return (state_head){"FHSTATE", 1, fh_compiled_library.state_signature, fh_compiled_model.state_bytes};
}

static size_t saved_bytes(void) { return sizeof(state_head) + fh_compiled_model.state_bytes; }

fhlib_status fh_fetch_state(fhlib_context* context, fhlib_message* message) {
  const fh_gpu_calls* gpu = fh_compiled_library.gpu;
  if (gpu == NULL) return FHLIB_OK;
  return (fhlib_status)gpu->read_state(&context->core, context->core.memory.state, FH_CORE(message));
}

fhlib_status fhlib_state_reset(fhlib_context* context, fhlib_message* message) {
  const fhlib_status status = fh_begin(context, message);
  if (status != FHLIB_OK) return status;
  const fh_gpu_calls* gpu = fh_compiled_library.gpu;
  if (gpu != NULL) return fh_end(context, gpu->reset_state(&context->core, FH_CORE(message)));
  memset(context->core.memory.state, 0, fh_compiled_model.state_bytes);
  fh_start_state(&context->core);
  return fh_end(context, FHLIB_OK);
}

fhlib_status fhlib_state_save(fhlib_context* context, void* bytes, size_t size, fhlib_message* message) {
  if (bytes == NULL || size < saved_bytes())
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "a saved state needs %zu bytes, but was given %zu",
                   saved_bytes(), bytes != NULL ? size : 0);
  fhlib_status status = fh_begin(context, message);
  if (status != FHLIB_OK) return status;
  status = fh_fetch_state(context, message);
  if (status == FHLIB_OK) {
    const state_head head = own_head();
    memcpy(bytes, &head, sizeof head);
    memcpy((char*)bytes + sizeof head, context->core.memory.state, head.bytes);
  }
  return fh_end(context, status);
}

static fhlib_status check_saved(const void* bytes, size_t size, fhlib_message* message) {
  if (bytes == NULL) return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the saved state is a null pointer");
  const state_head own = own_head();
  state_head head = own;
  memcpy(&head, bytes, size < sizeof head ? size : sizeof head);
  if (memcmp(head.magic, own.magic, sizeof own.magic) != 0)
    return FH_FAIL(message, FHLIB_BAD_DATA, "these bytes are not a saved state");
  if (head.version != own.version)
    return FH_FAIL(message, FHLIB_BAD_DATA,
                   "the saved state has format version %" PRIu64 ", and this library reads version %" PRIu64,
                   head.version, own.version);
  if (head.signature != own.signature || head.bytes != own.bytes)
    return FH_FAIL(message, FHLIB_BAD_DATA, "the saved state is another model's: its signature differs");
  if (size < saved_bytes())
    return FH_FAIL(message, FHLIB_BAD_DATA, "the saved state is truncated: it has %zu of %zu bytes", size,
                   saved_bytes());
  return FHLIB_OK;
}

fhlib_status fhlib_state_restore(fhlib_context* context, const void* bytes, size_t size,
                                 fhlib_message* message) {
  fhlib_status status = check_saved(bytes, size, message);
  if (status == FHLIB_OK) status = fh_begin(context, message);
  if (status != FHLIB_OK) return status;
  const char* state = (const char*)bytes + sizeof(state_head);
  const fh_gpu_calls* gpu = fh_compiled_library.gpu;
  if (gpu != NULL) return fh_end(context, gpu->write_state(&context->core, state, FH_CORE(message)));
  memcpy(context->core.memory.state, state, fh_compiled_model.state_bytes);
  return fh_end(context, FHLIB_OK);
}
