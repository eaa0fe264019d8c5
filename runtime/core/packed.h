/* The .fhw file of packed weights, as programs and libraries read it. docs/weights.md gives the layout. */
#ifndef FH_RUNTIME_CORE_PACKED_H
#define FH_RUNTIME_CORE_PACKED_H

#include "runtime/core/runtime.h"

#include <stdbool.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FH_PACKED_MAGIC "FHWEIGHT"
/* The record that holds the settings of the checkpoint, as pairs. */
#define FH_SETTINGS_RECORD "settings"

/* The records follow it. */
typedef struct fh_packed_head {
  char magic[8];
  uint64_t version;
  uint64_t signature;
  uint64_t record_bytes;
  uint64_t weights_offset;
  uint64_t weight_bytes;
} fh_packed_head;

typedef struct fh_bytes {
  const char* data;
  size_t size;
} fh_bytes;

fh_packed_head fh_packed_head_for(const fh_model* model, size_t record_bytes);

/* These two give true if the file suits the model. Otherwise `fault` gets the words that follow the file's
 * name in a message. `reader` is "program" or "library". */
bool fh_read_packed_head(const fh_model* model, fh_bytes file, const char* reader, fh_packed_head* head,
                         fh_message* fault);
/* Settings such as a rotation's base change the result and no shape, so the signature does not cover them. A
 * model that was not built from a checkpoint lets `settings` lack a key, as a preset may spell it otherwise.
 */
bool fh_settings_agree(const fh_model* model, bool is_from_checkpoint, fh_bytes settings, const char* reader,
                       fh_message* fault);

/* Records are pairs: names and values in turn, each a string after its length. This takes the first string
 * from a list of them, and gives false if the list is empty or too short for it. */
static inline bool fh_take_string(fh_bytes* list, fh_bytes* string) {
  uint64_t length = 0;
  if (list->size < sizeof length) return false;
  memcpy(&length, list->data, sizeof length);
  if (length > list->size - sizeof length) return false;
  string->data = list->data + sizeof length;
  string->size = length;
  list->data += sizeof length + length;
  list->size -= sizeof length + length;
  return true;
}

static inline bool fh_bytes_equal(fh_bytes bytes, const char* text, size_t length) {
  return bytes.size == length && memcmp(bytes.data, text, length) == 0;
}

static inline bool fh_find_pair(fh_bytes pairs, const char* name, size_t length, fh_bytes* value) {
  for (fh_bytes key; fh_take_string(&pairs, &key) && fh_take_string(&pairs, value);)
    if (fh_bytes_equal(key, name, length)) return true;
  return false;
}

#ifdef __cplusplus
}
#endif

#endif
