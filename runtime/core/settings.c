#include "runtime/core/settings.h"

#include "runtime/core/internal.h"

#include <stdio.h>

enum { PHRASE_BYTES = 96, KEY_BYTES = 256 };

/* One side of a comparison: the settings of weights, which come as pairs, or those of a model, which come
 * as rows. */
typedef struct side {
  fh_bytes pairs;
  const fh_built_setting* rows;
  int64_t row_count;
} side;

static const fh_bytes absent = {NULL, 0};

static fh_bytes or_absent(const char* text) { return text != NULL ? fh_bytes_of(text) : absent; }

static fh_bytes without_first_index(fh_bytes key) {
  if (key.size > 2 && memcmp(key.data + key.size - 2, ".0", 2) == 0) key.size -= 2;
  return key;
}

/* A lone value counts as a list of one, so "targets" and "targets.0" are one key. */
static bool is_same_key(fh_bytes a, const char* b) {
  return fh_bytes_equal(without_first_index(a), without_first_index(fh_bytes_of(b)));
}

static fh_bytes value_in(side where, const char* key) {
  for (fh_bytes name, value; fh_take_pair(&where.pairs, &name, &value);)
    if (is_same_key(name, key)) return value;
  for (int64_t i = 0; i < where.row_count; ++i)
    if (where.rows[i].value != NULL && is_same_key(fh_bytes_of(where.rows[i].name), key))
      return fh_bytes_of(where.rows[i].value);
  return absent;
}

/* `array` is the first `length` bytes of a key. */
static fh_bytes element_in(side where, const char* array, int length, int index) {
  char key[KEY_BYTES];
  snprintf(key, sizeof key, "%.*s.%d", length, array, index);
  return value_in(where, key);
}

static void append(char* room, const char* before, fh_bytes text) {
  const size_t used = strlen(room);
  snprintf(room + used, PHRASE_BYTES - used, "%s%.*s", before,
           (int)(text.size < PHRASE_BYTES ? text.size : PHRASE_BYTES), text.data);
}

/* Gives "heads = 4", "the default heads = 8", "no heads" or, for any element of an array, "days = [a, b]". */
static const char* phrase(char* room, const fh_built_setting* setting, side where) {
  const char* name = setting->name;
  const char* dot = strrchr(name, '.');
  const bool is_element = dot != NULL && dot[1 + strspn(dot + 1, "0123456789")] == '\0';
  const int length = (int)(is_element ? (size_t)(dot - name) : strlen(name));
  const bool is_array = element_in(where, name, length, is_element ? 0 : 1).data != NULL;
  const fh_bytes given = value_in(where, name);
  if (is_array) {
    snprintf(room, PHRASE_BYTES, "%.*s = ", length, name);
    fh_bytes element;
    for (int i = 0; (element = element_in(where, name, length, i)).data != NULL && i < PHRASE_BYTES; ++i)
      append(room, i == 0 ? "[" : ", ", element);
    append(room, "]", fh_bytes_of(""));
  }
  /* If an array is too long for the message, only the element that differs is shown. */
  if (is_array && strlen(room) < PHRASE_BYTES - 1) return room;
  const fh_bytes value = given.data != NULL ? given : or_absent(setting->fallback);
  const char* source = given.data == NULL ? "the default " : "";
  snprintf(room, PHRASE_BYTES, "%s%s", value.data == NULL ? "no " : source, name);
  if (value.data != NULL) append(room, " = ", value);
  return room;
}

static bool are_equivalent(const fh_built_setting* setting, fh_bytes a, fh_bytes b) {
  if (a.data == NULL) a = or_absent(setting->fallback);
  if (b.data == NULL) b = or_absent(setting->fallback);
  return (a.data == NULL) == (b.data == NULL) && fh_bytes_equal(a, b);
}

/* Tells whether the settings that fhc recorded decide this key, in place of those that a config.json
 * states. They can decide a key that they lack, since that means that training used the default. */
static bool is_recorded(fh_bytes recorded, const char* key) {
  const fh_bytes version = fh_value_of(recorded, FH_VERSION_KEY);
  if (value_in((side){recorded}, key).data != NULL) return true;
  if (fh_bytes_equal(version, fh_bytes_of("1"))) return strncmp(key, "data.", strlen("data.")) == 0;
  return version.size > 0;
}

bool fh_settings_agree(const fh_built_setting* settings, int64_t count, fh_claims claims, const char* reader,
                       fh_message* fault) {
  const side model = {.rows = settings, .row_count = count};
  for (int64_t i = 0; i < count; ++i) {
    const fh_built_setting* setting = &settings[i];
    const bool was_recorded = is_recorded(claims.recorded, setting->name);
    const side weights = {was_recorded ? claims.recorded : claims.stated};
    const int64_t match = was_recorded ? setting->match_recorded : setting->match_stated;
    if (match == FH_MATCH_NEVER || weights.pairs.size == 0) continue;
    const fh_bytes claimed = value_in(weights, setting->name);
    const fh_bytes built = value_in(model, setting->name);
    if ((claimed.data == NULL && match == FH_MATCH_IF_PRESENT) || are_equivalent(setting, claimed, built))
      continue;
    char theirs[PHRASE_BYTES];
    char ours[PHRASE_BYTES];
    fh_fail(fault, FH_OK, "%s %s, but this %s has %s", was_recorded ? "was trained with" : "has",
            phrase(theirs, setting, weights), reader, phrase(ours, setting, model));
    return false;
  }
  return true;
}
