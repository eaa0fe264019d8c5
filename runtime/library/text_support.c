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
