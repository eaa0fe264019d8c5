/* The generated function of every entry gathers its arguments and calls fhlib_call. */
#include "runtime/library/internal.h"

#include <inttypes.h>

static fhlib_status check_lengths(const fh_entry* entry, const int64_t* sizes, const size_t* lengths,
                                  fhlib_message* message) {
  for (int64_t i = 0; i < entry->input_count + entry->output_count; ++i) {
    const bool is_input = i < entry->input_count;
    const fh_tensor* tensor = is_input ? &entry->inputs[i] : &entry->outputs[i - entry->input_count];
    const size_t needed = fh_element_count(tensor, sizes);
    if (is_input ? lengths[i] != needed : lengths[i] < needed)
      return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "%s '%s' has %zu elements, but its shape has %zu",
                     is_input ? "input" : "output", tensor->name, lengths[i], needed);
  }
  return FHLIB_OK;
}

fhlib_status fhlib_call(fhlib_context* context, int entry, const int64_t* sizes, const void* const* inputs,
                        void* const* outputs, const size_t* lengths, fhlib_message* message) {
  const fh_model* model = &fh_compiled_model;
  if (entry < 0 || entry >= model->entry_count)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "there is no entry %d, as the library has %" PRId64, entry,
                   model->entry_count);
  const fh_entry* chosen = &model->entries[entry];
  /* Such an entry reads a further row of sizes for each sequence, and a context has only one. */
  if (chosen->sequence_count.term_count > 0 || chosen->sequence_count.constant > 0)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT,
                   "entry %d is for several sequences, and only chats can call it", entry);
  if ((sizes == NULL && chosen->size_count > 0) || (inputs == NULL && chosen->input_count > 0) ||
      (outputs == NULL && chosen->output_count > 0))
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "entry '%s' lacks its sizes, inputs or outputs",
                   chosen->name);

  fhlib_status status = fh_begin(context, message);
  if (status != FHLIB_OK) return status;
  for (int64_t i = 0; i < chosen->size_count; ++i) context->sizes[chosen->sizes[i]] = sizes[i];
  status = (fhlib_status)fh_check_sizes(model, chosen, context->sizes, FH_CORE(message));
  if (status == FHLIB_OK && lengths != NULL) status = check_lengths(chosen, context->sizes, lengths, message);
  if (status != FHLIB_OK) return fh_end(context, status);
  if (chosen->writes_state) context->owner = 0;
  return fh_end(context, fh_call(&context->core, chosen, context->sizes, inputs, outputs, FH_CORE(message)));
}
