/* Reads the packed files that runtime/host/packed_file.cpp writes. */
#include "runtime/library/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_NAME = 120 };

/* The end of a long path, so that a message has room for its cause. */
static const char* shortened(const char* path) {
  const size_t length = strlen(path);
  if (length <= LONGEST_NAME) return path;
  const char* end = path + length - LONGEST_NAME;
  while ((*end & 0xC0) == 0x80) ++end;
  return end;
}

fhlib_status fh_file_error(fhlib_message* message, const char* verb, const char* path, int error) {
  return FH_FAIL(message, FHLIB_FILE_ERROR, "cannot %s %s: %s", verb, shortened(path), strerror(error));
}

fhlib_status fh_parse_packed(const char* bytes, size_t size, const char* name, fh_weight_set* set,
                             fhlib_message* message) {
  const fh_model* model = &fh_compiled_model;
  fh_packed_head head;
  fh_message fault;
  if (!fh_read_packed_head(model, (fh_bytes){bytes, size}, "library", &head, &fault))
    return FH_FAIL(message, FHLIB_BAD_DATA, "%s %s", name, fault.text);

  const fh_bytes records = {bytes + sizeof head, head.record_bytes};
  fh_bytes settings;
  if (fh_find_pair(records, FH_SETTINGS_RECORD, strlen(FH_SETTINGS_RECORD), &settings) &&
      !fh_settings_agree(model, fh_compiled_library.is_from_checkpoint != 0, settings, "library", &fault))
    return FH_FAIL(message, FHLIB_BAD_DATA, "%s %s", name, fault.text);

  *set = (fh_weight_set){.is_loaded = true,
                         .weights = bytes + head.weights_offset,
                         .records = records.data,
                         .record_bytes = records.size};
  return FHLIB_OK;
}

fhlib_status fh_map_packed(const char* path, fh_weight_set* set, fhlib_message* message) {
  /* Opening a pipe must not wait for a writer. */
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return fh_file_error(message, "open", path, errno);
  struct stat facts;
  int error = fstat(file, &facts) != 0 ? errno : 0;
  if (error == 0 && !S_ISREG(facts.st_mode)) error = S_ISDIR(facts.st_mode) ? EISDIR : ESPIPE;
  const size_t size = error == 0 ? (size_t)facts.st_size : 0;
  void* mapping = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;
  if (mapping == MAP_FAILED) error = errno;
  close(file);
  if (error != 0) return fh_file_error(message, "map", path, error);

  const fhlib_status status = fh_parse_packed(mapping, size, shortened(path), set, message);
  if (status != FHLIB_OK && mapping != NULL) munmap(mapping, size);
  if (status != FHLIB_OK) return status;
  set->mapping = mapping;
  set->mapping_bytes = size;
  return FHLIB_OK;
}
