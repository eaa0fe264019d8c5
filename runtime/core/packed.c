#include "runtime/core/packed.h"

#include "runtime/core/internal.h"
#include "runtime/core/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum {
  FORMAT_VERSION = 1,
  WEIGHTS_ALIGNMENT = 1 << 16 /* the largest page of any target */
};

#define UNSUITABLE(fault, ...) ((void)fh_fail(fault, FH_OK, __VA_ARGS__), false)

static fh_packed_head head_for(const fh_model* model, size_t record_bytes) {
  const uint64_t records_end = sizeof(fh_packed_head) + record_bytes;
  fh_packed_head head = {.version = FORMAT_VERSION,
                         .signature = model->signature,
                         .record_bytes = record_bytes,
                         .weights_offset =
                             (records_end + WEIGHTS_ALIGNMENT - 1) / WEIGHTS_ALIGNMENT * WEIGHTS_ALIGNMENT,
                         .weight_bytes = model->weight_bytes};
  memcpy(head.magic, FH_PACKED_MAGIC, sizeof head.magic);
  return head;
}

static bool are_whole_pairs(fh_bytes list) {
  for (fh_bytes name, value; list.size > 0;)
    if (!fh_take_pair(&list, &name, &value)) return false;
  return true;
}

static bool read_head(const fh_model* model, fh_bytes file, const char* reader, fh_packed_head* head,
                      fh_message* fault) {
  *head = head_for(model, 0);
  const size_t magic_bytes = file.size < sizeof head->magic ? file.size : sizeof head->magic;
  if (magic_bytes > 0 && memcmp(file.data, head->magic, magic_bytes) != 0)
    return UNSUITABLE(fault, "is not a file of packed weights, such as fhc build writes");
  if (file.size >= sizeof *head) memcpy(head, file.data, sizeof *head);

  if (head->version != FORMAT_VERSION)
    return UNSUITABLE(fault, "has the %s format version %" PRIu64 ", and this %s reads version %d",
                      head->version > FORMAT_VERSION ? "newer" : "older", head->version, reader,
                      FORMAT_VERSION);
  if (head->weights_offset % WEIGHTS_ALIGNMENT != 0 || head->weights_offset < sizeof *head ||
      head->weights_offset > INT64_MAX || head->weight_bytes > INT64_MAX ||
      head->record_bytes > head->weights_offset - sizeof *head)
    return UNSUITABLE(fault, "is corrupt: its header is inconsistent");
  const uint64_t whole = head->weights_offset + head->weight_bytes;
  if (file.size < whole)
    return UNSUITABLE(fault, "is truncated: it has %zu of %" PRIu64 " bytes", file.size, whole);
  if (file.size > whole) return UNSUITABLE(fault, "is corrupt: it goes on after the weights");
  if (!are_whole_pairs((fh_bytes){file.data + sizeof *head, head->record_bytes}))
    return UNSUITABLE(fault, "is corrupt: a record overruns its place");
  return true;
}

static fh_bytes hash_of_folds(const fh_model* model) {
  return fh_bytes_of(model->folding != NULL ? model->folding->hash : "");
}

/* Sets `is_unfolded` if the weights begin with all the model's parameters, and go on with other folds or
 * none. */
static bool read_file(const fh_model* model, fh_bytes file, const char* reader, fh_packed* packed,
                      bool* is_unfolded, fh_message* fault) {
  fh_packed_head head;
  if (!read_head(model, file, reader, &head, fault)) return false;
  const fh_bytes records = {file.data + sizeof head, head.record_bytes};
  /* The settings are compared before the signature, because their message can name what differs. */
  const fh_claims claims = {fh_value_of(records, FH_STATED_RECORD), fh_value_of(records, FH_RECORDED_RECORD)};
  if (!fh_settings_agree(model->settings, model->setting_count, claims, reader, fault)) return false;

  const fh_folding* folding = model->folding;
  const uint64_t signature = folding != NULL ? folding->unfolded_signature : model->signature;
  const uint64_t bytes = folding != NULL ? folding->unfolded_bytes : model->weight_bytes;
  const fh_bytes folds = fh_value_of(records, FH_FOLDS_RECORD);
  *is_unfolded = !fh_bytes_equal(folds, hash_of_folds(model));
  if (*is_unfolded ? head.signature != signature || head.weight_bytes < bytes
                   : head.signature != model->signature || head.weight_bytes != (uint64_t)model->weight_bytes)
    return UNSUITABLE(fault, "was packed for another model or target%s: its signature differs",
                      *is_unfolded && folds.size > 0 ? ", or has other folds and not their sources" : "");
  *packed = (fh_packed){.weights = file.data + head.weights_offset, .records = records};
  return true;
}

fh_status fh_packed_parse(const fh_model* model, fh_bytes file, const char* name, const char* reader,
                          fh_packed* packed, fh_message* message) {
  fh_message fault;
  bool is_unfolded = false;
  if (read_file(model, file, reader, packed, &is_unfolded, &fault)) {
    if (!is_unfolded || model->folding == NULL) return FH_OK;
    const fh_status status = fh_fold_weights(model, packed->weights, &packed->folded, message);
    packed->weights = packed->folded.data;
    return status;
  }
  /* The folder is dropped from a long path, so that the cause still fits in the message. */
  const size_t room = sizeof fault.text - 2 - strlen(fault.text);
  if (strlen(name) > room && strrchr(name, '/') != NULL) name = strrchr(name, '/') + 1;
  return fh_fail(message, FH_BAD_DATA, "%s %s", fh_short_path(name), fault.text);
}

fh_status fh_packed_open(const fh_model* model, const char* path, const char* reader, fh_packed* packed,
                         fh_message* message) {
  fh_bytes file;
  const int error = fh_map_file(path, &file);
  if (error != 0) return fh_file_error(message, "read", path, error);
  const fh_status status = fh_packed_parse(model, file, path, reader, packed, message);
  if (status == FH_OK)
    packed->mapping = file;
  else
    fh_unmap_file(file);
  return status;
}

void fh_packed_close(fh_packed* packed) {
  fh_unmap_file(packed->mapping);
  fh_unmap_file(packed->folded);
  *packed = (fh_packed){0};
}

bool fh_find_records(fh_bytes file, fh_bytes* records) {
  fh_packed_head head;
  if (file.size < sizeof head || memcmp(file.data, FH_PACKED_MAGIC, sizeof head.magic) != 0) return false;
  memcpy(&head, file.data, sizeof head);
  const size_t rest = file.size - sizeof head;
  *records = (fh_bytes){file.data + sizeof head, head.record_bytes < rest ? head.record_bytes : rest};
  return true;
}

/* Writes a string of a list of pairs, and gives the offset after it. */
static uint64_t write_string(fh_draft* draft, uint64_t offset, fh_bytes string) {
  const uint64_t length = string.size;
  fh_draft_write_at(draft, offset, &length, sizeof length);
  fh_draft_write_at(draft, offset + sizeof length, string.data, length);
  return offset + sizeof length + length;
}

uint64_t fh_packed_begin(fh_draft* draft, const fh_model* model, fh_bytes own, fh_bytes inherited) {
  uint64_t end = sizeof(fh_packed_head);
  fh_draft_write_at(draft, end, own.data, own.size);
  end += own.size;
  const fh_bytes folds = fh_bytes_of(FH_FOLDS_RECORD);
  if (model->folding != NULL)
    end = write_string(draft, write_string(draft, end, folds), hash_of_folds(model));
  for (fh_bytes name, value, other; fh_take_pair(&inherited, &name, &value);)
    if (!fh_bytes_equal(name, folds) && !fh_find_pair(own, name, &other))
      end = write_string(draft, write_string(draft, end, name), value);

  const fh_packed_head head = head_for(model, end - sizeof head);
  fh_draft_write_at(draft, 0, &head, sizeof head);
  /* The length is set here, because the file may end in padding that nothing writes. */
  if (draft->error == 0 && ftruncate(draft->file, (off_t)(head.weights_offset + head.weight_bytes)) != 0)
    draft->error = errno;
  return head.weights_offset;
}
