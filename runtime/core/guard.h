/* The one rule for outputs, to which every command and every function of a library is held:
 *
 *   An output replaces no file that its writer reads, and no weights that it was not meant to replace.
 *
 * Each writer declares what it reads, and which kinds of contents its output may replace. A command does so
 * through runtime/weights/file_guard.h, and a library in runtime/library/save.c. */
#ifndef FH_RUNTIME_CORE_GUARD_H
#define FH_RUNTIME_CORE_GUARD_H

#include "runtime/core/files.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The kinds of file that an output may replace only if its writer allows it, as the bits of a set. */
enum {
  FH_HOLDS_PACKED = 1,            /* a .fhw that can be packed again */
  FH_HOLDS_UNMARKED_PACKED = 2,   /* a .fhw that does not record whether a library saved it */
  FH_HOLDS_TRAINED_PACKED = 4,    /* a .fhw that is the only copy of what was trained */
  FH_HOLDS_QUANTIZED = 8,         /* a GGUF or INT8 file, as `fhc quantize` writes */
  FH_HOLDS_SAVED_PARAMETERS = 16, /* a checkpoint that a library saved */
  FH_HOLDS_CHECKPOINT = 32,       /* one that `train` or transformers saved */
  FH_HOLDS_UNMARKED_TENSORS = 64, /* safetensors that do not say whether they are weights */
  FH_HOLDS_ANYTHING = 127
};

/* The key of the metadata that marks a safetensors file as the results of a command. */
#define FH_RESULTS_KEY "fhc.results"

/* One of those bits, or 0 if the file is absent or holds something else. */
unsigned fh_contents_of(const char* path);

/* Whether writing to one path would change what the other leads to. Either may be absent as yet. Two names of
 * a pipe or a device are not the same in this sense, since nothing is replaced there. */
bool fh_is_same_file(const char* a, const char* b);

/* `reads` has pairs of a path and its stamp, as the record FH_STAMPS_RECORD does; a stamp may be empty. */
bool fh_may_write(const char* path, fh_bytes reads, unsigned replaceable, fh_message* message);

#ifdef __cplusplus
}
#endif

#endif
