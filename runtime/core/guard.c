#include "runtime/core/guard.h"

#include "runtime/core/internal.h"
#include "runtime/core/packed.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char* name_in(const char* path) {
  const char* slash = strrchr(path, '/');
  return slash != NULL ? slash + 1 : path;
}

static bool are_one(const struct stat* a, const struct stat* b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool stat_folder(const char* path, struct stat* facts) {
  char folder[FH_PATH_BYTES];
  fh_folder_of(path, folder);
  return stat(folder, facts) == 0;
}

bool fh_is_same_file(const char* a, const char* b) {
  struct stat first;
  struct stat second;
  if (stat(a, &first) == 0)
    return S_ISREG(first.st_mode) && stat(b, &second) == 0 && are_one(&first, &second);
  if (strcmp(name_in(a), name_in(b)) != 0) return false;
  return strcmp(a, b) == 0 || (stat_folder(a, &first) && stat_folder(b, &second) && are_one(&first, &second));
}

static void copy_text(fh_bytes text, char* room, size_t size) {
  snprintf(room, size, "%.*s", (int)(text.size < size ? text.size : size), text.data);
}

/* Tells whether `path` is a recorded input that has been moved, as a library's base checkpoint is when it
 * is deployed. That is assumed if the recorded file is gone, and `path` has the same name and size. The
 * size is the first number of the stamp. */
static bool has_moved_to(const char* path, const char* recorded, fh_bytes stamp) {
  char text[64];
  copy_text(stamp, text, sizeof text);
  struct stat facts;
  return stamp.size > 0 && strcmp(name_in(path), name_in(recorded)) == 0 && access(recorded, F_OK) != 0 &&
         stat(path, &facts) == 0 && facts.st_size == strtoll(text, NULL, 10);
}

static bool is_read(const char* path, fh_bytes reads) {
  char read[FH_PATH_BYTES];
  for (fh_bytes name, stamp; fh_take_pair(&reads, &name, &stamp);) {
    copy_text(name, read, sizeof read);
    if (fh_is_same_file(path, read) || has_moved_to(path, read, stamp)) return true;
  }
  return false;
}

static unsigned contents_of_packed(fh_bytes records) {
  const fh_bytes origin = fh_value_of(records, FH_ORIGIN_RECORD);
  if (origin.size == 0) return FH_HOLDS_UNMARKED_PACKED;
  if (fh_bytes_equal(origin, fh_bytes_of(FH_ORIGIN_SAVED))) return FH_HOLDS_TRAINED_PACKED;
  if (!fh_bytes_equal(origin, fh_bytes_of(FH_ORIGIN_TRAINED))) return FH_HOLDS_PACKED;
  char source[FH_PATH_BYTES];
  copy_text(fh_value_of(records, FH_SOURCE_RECORD), source, sizeof source);
  return access(source, F_OK) == 0 ? FH_HOLDS_PACKED : FH_HOLDS_TRAINED_PACKED;
}

static bool mentions(fh_bytes header, const char* text) {
  return memmem(header.data, header.size, text, strlen(text)) != NULL;
}

/* The keys are sought in the text of the JSON, so that a library needs no parser. */
static unsigned contents_of_safetensors(fh_bytes header) {
  if (mentions(header, "\"fhc.step\"")) return FH_HOLDS_CHECKPOINT;
  if (mentions(header, "\"I8\"") && mentions(header, "_scale\"")) return FH_HOLDS_QUANTIZED;
  if (mentions(header, "\"format\"")) return FH_HOLDS_CHECKPOINT;
  if (mentions(header, "\"" FH_RESULTS_KEY "\"")) return 0;
  return mentions(header, "\"fhc.") ? FH_HOLDS_SAVED_PARAMETERS : FH_HOLDS_UNMARKED_TENSORS;
}

unsigned fh_contents_of(const char* path) {
  /* Only regular files are opened, since merely opening a pipe would disturb its other end. */
  struct stat facts;
  fh_bytes file;
  if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || fh_map_file(path, &file) != 0) return 0;
  unsigned contents = 0;
  fh_bytes rest = file;
  fh_bytes part;
  if (fh_find_records(file, &part))
    contents = contents_of_packed(part);
  else if (file.size >= 4 && memcmp(file.data, "GGUF", 4) == 0)
    contents = FH_HOLDS_QUANTIZED;
  else if (fh_take_string(&rest, &part) && part.size > 0 && part.data[0] == '{')
    contents = contents_of_safetensors(part);
  fh_unmap_file(file);
  return contents;
}

static const char* description_of(unsigned contents) {
  switch (contents) {
  case FH_HOLDS_PACKED: return "holds packed weights";
  case FH_HOLDS_UNMARKED_TENSORS:
  case FH_HOLDS_UNMARKED_PACKED: return "may hold trained weights";
  case FH_HOLDS_QUANTIZED: return "holds a model's weights";
  default: return "holds trained weights";
  }
}

bool fh_may_write(const char* path, fh_bytes reads, unsigned replaceable, fh_message* message) {
  const bool is_input = is_read(path, reads);
  const unsigned contents = is_input || replaceable == FH_HOLDS_ANYTHING ? 0 : fh_contents_of(path);
  if (!is_input && (contents & ~replaceable) == 0) return true;
  fh_fail(message, FH_OK, "will not write %s, which %s", fh_short_path(path),
          is_input ? "is also an input" : description_of(contents));
  return false;
}
