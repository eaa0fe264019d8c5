/* A length-prefixed list of names and values, which needs no parser. Names and values alternate, and each
 * is a 64-bit length followed by its bytes: 6 "origin" 5 "saved". A packed file's records are such a list,
 * and so are the settings and the stamps among them. */
#ifndef FH_RUNTIME_CORE_PAIRS_H
#define FH_RUNTIME_CORE_PAIRS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fh_bytes {
  const char* data;
  size_t size;
} fh_bytes;

static inline fh_bytes fh_bytes_of(const char* text) {
  const fh_bytes bytes = {text, strlen(text)};
  return bytes;
}

static inline bool fh_bytes_equal(fh_bytes a, fh_bytes b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Takes the first string from a list, and gives false if the list is empty or too short for it. */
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

static inline bool fh_take_pair(fh_bytes* list, fh_bytes* name, fh_bytes* value) {
  return fh_take_string(list, name) && fh_take_string(list, value);
}

static inline bool fh_find_pair(fh_bytes pairs, fh_bytes name, fh_bytes* value) {
  for (fh_bytes key; fh_take_pair(&pairs, &key, value);)
    if (fh_bytes_equal(key, name)) return true;
  return false;
}

/* The value is empty if the list lacks the name. */
static inline fh_bytes fh_value_of(fh_bytes pairs, const char* name) {
  fh_bytes value = {name, 0};
  return fh_find_pair(pairs, fh_bytes_of(name), &value) ? value : fh_bytes_of("");
}

#ifdef __cplusplus
}
#endif

#endif
