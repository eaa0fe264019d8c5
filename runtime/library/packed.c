/* Reads the packed files that runtime/host/packed_file.cpp writes. */
#include "runtime/library/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, WEIGHTS_ALIGNMENT = 1 << 16, LONGEST_NAME = 150 };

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

fh_packed_head fh_packed_head_for(size_t record_bytes) {
  const uint64_t records_end = sizeof(fh_packed_head) + record_bytes;
  return (fh_packed_head){.magic = {'F', 'H', 'W', 'E', 'I', 'G', 'H', 'T'},
                          .version = FORMAT_VERSION,
                          .signature = fh_compiled_model.signature,
                          .record_bytes = record_bytes,
                          .weights_offset =
                              (records_end + WEIGHTS_ALIGNMENT - 1) / WEIGHTS_ALIGNMENT * WEIGHTS_ALIGNMENT,
                          .weight_bytes = fh_compiled_model.weight_bytes};
}

fhlib_status fh_parse_packed(const char* bytes, size_t size, const char* name, fh_weight_set* set,
                             fhlib_message* message) {
  const fh_packed_head wanted = fh_packed_head_for(0);
  fh_packed_head head = wanted;
  if (size > 0 && memcmp(bytes, wanted.magic, size < sizeof head.magic ? size : sizeof head.magic) != 0)
    return FH_FAIL(message, FHLIB_BAD_DATA, "%s is not a file of packed weights, such as fhc build writes",
                   name);
  if (size >= sizeof head) memcpy(&head, bytes, sizeof head);

  if (head.version != wanted.version)
    return FH_FAIL(message, FHLIB_BAD_DATA,
                   "%s has format version %" PRIu64 ", and this library reads version %d", name, head.version,
                   FORMAT_VERSION);
  if (head.signature != wanted.signature || head.weight_bytes != wanted.weight_bytes)
    return FH_FAIL(message, FHLIB_BAD_DATA,
                   "%s was packed for another model or target: its signature differs", name);
  if (head.weights_offset % WEIGHTS_ALIGNMENT != 0 || head.weights_offset < sizeof head ||
      head.weights_offset > INT64_MAX || head.record_bytes > head.weights_offset - sizeof head)
    return FH_FAIL(message, FHLIB_BAD_DATA, "%s is corrupt: its header is inconsistent", name);
  const uint64_t whole = head.weights_offset + head.weight_bytes;
  if (size < whole)
    return FH_FAIL(message, FHLIB_BAD_DATA, "%s is truncated: it has %zu of %" PRIu64 " bytes", name, size,
                   whole);
  if (size > whole)
    return FH_FAIL(message, FHLIB_BAD_DATA, "%s is corrupt: it goes on after the weights", name);

  *set = (fh_weight_set){.is_loaded = true,
                         .weights = bytes + head.weights_offset,
                         .records = bytes + sizeof head,
                         .record_bytes = head.record_bytes};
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
