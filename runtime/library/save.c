/* Saves what has been trained. */
#include "runtime/core/guard.h"
#include "runtime/library/internal.h"

/* One of the files that a library writes. */
typedef struct output {
  void (*write)(fh_draft* draft, const fhlib_context* context);
  /* It may replace files of its own kind, since an application that learns saves to one path repeatedly. */
  unsigned replaceable;
  bool names_base;
} output;

static void write_weights(fh_draft* draft, const fhlib_context* context) {
  const fh_model* model = &fh_compiled_model;
  const fh_packed* loaded = &context->held->set.packed;
  const fh_bytes own = fh_has_learnt(&context->core) ? fh_compiled_library.saved_records : fh_bytes_of("");
  const uint64_t start = fh_packed_begin(draft, model, own, loaded->records);
  fh_draft_write_at(draft, start, loaded->weights, model->weight_bytes);
  for (int64_t i = 0; i < model->variable_count; ++i) {
    const fh_variable* variable = &model->variables[i];
    if (variable->initial >= 0)
      fh_draft_write_at(draft, start + variable->initial,
                        (char*)context->core.memory.state + variable->offset,
                        fh_tensor_bytes(&variable->tensor, NULL));
  }
}

static void write_checkpoint(fh_draft* draft, const fhlib_context* context) {
  const fh_library* library = &fh_compiled_library;
  const fh_memory* memory = &context->core.memory;
  fh_draft_append(draft, library->checkpoint_head.data, library->checkpoint_head.size);
  for (int64_t i = 0; i < library->piece_count; ++i) {
    const fh_piece* piece = &library->pieces[i];
    fh_draft_append(draft, (const char*)(piece->is_trained ? memory->state : memory->weights) + piece->offset,
                    piece->bytes);
  }
}

/* Whether the frozen matrices of the loaded weights are those of the build's base. A file that has no
 * fingerprint of them is known by the path of its source. */
static bool is_on_own_base(fh_bytes records) {
  const char* key = fh_value_of(records, FH_ORIGIN_RECORD).size > 0 ? FH_BASE_RECORD : FH_SOURCE_RECORD;
  const fh_bytes own = fh_value_of(fh_compiled_library.base_records, key);
  return own.size == 0 || records.size == 0 || fh_bytes_equal(own, fh_value_of(records, key));
}

static bool may_write(const char* path, fh_bytes records, unsigned replaceable, fhlib_message* message) {
  return fh_may_write(path, fh_value_of(records, FH_STAMPS_RECORD), replaceable, FH_CORE(message));
}

static int write_guarded(const fhlib_context* context, const char* path, const output* kind,
                         fhlib_message* message) {
  const fh_bytes records = context->held->set.packed.records;
  if (!may_write(path, fh_compiled_library.base_records, FH_HOLDS_ANYTHING, message) ||
      !may_write(path, records, kind->replaceable, message))
    return FHLIB_FILE_ERROR;
  if (kind->names_base && fh_compiled_library.checkpoint_head.size == 0)
    return FH_FAIL(message, FHLIB_UNSUPPORTED,
                   "a checkpoint would lack the frozen matrices, as the library was built with no --weights "
                   "to name as their base; save packed weights instead");
  if (kind->names_base && !is_on_own_base(records))
    return FH_FAIL(message, FHLIB_BAD_DATA,
                   "the loaded weights have other frozen matrices than the build's, which a checkpoint would "
                   "name as its base; save packed weights instead");
  const fh_status status = fh_fetch_state(&context->core, FH_CORE(message));
  if (status != FH_OK) return status;

  fh_draft draft;
  fh_draft_open(&draft, path, false);
  kind->write(&draft, context);
  fh_draft_commit(&draft);
  fh_draft_close(&draft);
  return draft.error != 0 ? fh_file_error(FH_CORE(message), "write", path, draft.error) : FH_OK;
}

static fhlib_status save(fhlib_context* context, const char* path, const output* kind,
                         fhlib_message* message) {
  if (fh_compiled_library.piece_count == 0)
    return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the model trains no parameter, so there is nothing to save");
  if (path == NULL) return FH_FAIL(message, FHLIB_BAD_ARGUMENT, "the path is a null pointer");
  const fhlib_status status = fh_begin(context, message);
  return status != FHLIB_OK ? status : fh_end(context, write_guarded(context, path, kind, message));
}

fhlib_status fhlib_save_weights(fhlib_context* context, const char* path, fhlib_message* message) {
  const output kind = {write_weights, FH_HOLDS_PACKED | FH_HOLDS_UNMARKED_PACKED | FH_HOLDS_TRAINED_PACKED,
                       false};
  return save(context, path, &kind, message);
}

fhlib_status fhlib_save_checkpoint(fhlib_context* context, const char* path, fhlib_message* message) {
  const output kind = {write_checkpoint, FH_HOLDS_SAVED_PARAMETERS | FH_HOLDS_UNMARKED_TENSORS, true};
  return save(context, path, &kind, message);
}
