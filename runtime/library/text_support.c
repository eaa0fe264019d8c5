#include "runtime/library/text_support.h"

#include "runtime/library/internal.h"

const fh_model* fhlib_internal_model(void) { return &fh_compiled_model; }

fhlib_status fhlib_internal_records(fhlib_weights* weights,
                                    fhlib_status (*read)(void* data, const char* records, size_t size),
                                    void* data, fhlib_message* message) {
  fh_weight_slot* slot = NULL;
  fhlib_status status = weights == NULL ? fh_default_weights(&weights, message) : FHLIB_OK;
  if (status == FHLIB_OK) status = fh_hold(weights, &slot, message);
  if (status != FHLIB_OK) return status;
  status = read(data, slot->set.packed.records.data, slot->set.packed.records.size);
  fh_let_go(slot);
  return status;
}

fhlib_status fhlib_internal_feed(fhlib_context* context, const fh_feed* feed, bool* is_fed,
                                 fhlib_message* message) {
  fhlib_status status = fh_begin(context, message);
  if (status != FHLIB_OK) return status;
  *is_fed = context->owner == feed->owner;
  if (*is_fed && feed->entry != NULL)
    status = (fhlib_status)fh_call(&context->core, feed->entry, feed->sizes, &feed->tokens, &feed->logits,
                                   FH_CORE(message));
  else if (*is_fed)
    status = (fhlib_status)fh_transfer_state(&context->core, feed->transfers, feed->transfer_count,
                                             FH_CORE(message));
  context->owner = status == FHLIB_OK ? feed->owner : 0;
  return fh_end(context, status);
}
