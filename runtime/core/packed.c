#include "runtime/core/packed.h"

#include "runtime/core/internal.h"

#include <inttypes.h>

enum {
  FORMAT_VERSION = 1,
  WEIGHTS_ALIGNMENT = 1 << 16, /* the largest page of any target */
  LONGEST_QUOTED_VALUE = 40
};

#define UNSUITABLE(fault, ...) ((void)fh_fail(fault, FH_OK, __VA_ARGS__), false)

fh_packed_head fh_packed_head_for(const fh_model* model, size_t record_bytes) {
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
    if (!fh_take_string(&list, &name) || !fh_take_string(&list, &value)) return false;
  return true;
}

bool fh_read_packed_head(const fh_model* model, fh_bytes file, const char* reader, fh_packed_head* head,
                         fh_message* fault) {
  *head = fh_packed_head_for(model, 0);
  const size_t magic_bytes = file.size < sizeof head->magic ? file.size : sizeof head->magic;
  if (magic_bytes > 0 && memcmp(file.data, head->magic, magic_bytes) != 0)
    return UNSUITABLE(fault, "is not a file of packed weights, such as fhc build writes");
  if (file.size >= sizeof *head) memcpy(head, file.data, sizeof *head);

  if (head->version != FORMAT_VERSION)
    return UNSUITABLE(fault, "has the %s format version %" PRIu64 ", and this %s reads version %d",
                      head->version > FORMAT_VERSION ? "newer" : "older", head->version, reader,
                      FORMAT_VERSION);
  if (head->signature != model->signature || head->weight_bytes != (uint64_t)model->weight_bytes)
    return UNSUITABLE(fault, "was packed for another model or target: its signature differs");
  if (head->weights_offset % WEIGHTS_ALIGNMENT != 0 || head->weights_offset < sizeof *head ||
      head->weights_offset > INT64_MAX || head->record_bytes > head->weights_offset - sizeof *head)
    return UNSUITABLE(fault, "is corrupt: its header is inconsistent");
  const uint64_t whole = head->weights_offset + head->weight_bytes;
  if (file.size < whole)
    return UNSUITABLE(fault, "is truncated: it has %zu of %" PRIu64 " bytes", file.size, whole);
  if (file.size > whole) return UNSUITABLE(fault, "is corrupt: it goes on after the weights");
  if (!are_whole_pairs((fh_bytes){file.data + sizeof *head, head->record_bytes}))
    return UNSUITABLE(fault, "is corrupt: a record overruns its place");
  return true;
}

bool fh_settings_agree(const fh_model* model, bool is_from_checkpoint, fh_bytes settings, const char* reader,
                       fh_message* fault) {
  for (int64_t i = 0; settings.size > 0 && i < model->setting_count; ++i) {
    const char* name = model->settings[i].name;
    const char* built = model->settings[i].value;
    fh_bytes given;
    if (!fh_find_pair(settings, name, strlen(name), &given)) {
      if (built == NULL || !is_from_checkpoint) continue;
      return UNSUITABLE(fault, "has no %s, but this %s was built with %s = %s", name, reader, name, built);
    }
    const int shown = given.size < LONGEST_QUOTED_VALUE ? (int)given.size : LONGEST_QUOTED_VALUE;
    if (built == NULL)
      return UNSUITABLE(fault, "has %s = %.*s, but this %s was built with none", name, shown, given.data,
                        reader);
    if (!fh_bytes_equal(given, built, strlen(built)))
      return UNSUITABLE(fault, "has %s = %.*s, but this %s was built with %s = %s", name, shown, given.data,
                        reader, name, built);
  }
  return true;
}
