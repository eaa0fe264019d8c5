/* What the compiler hands to a library's runtime beside fh_compiled_model. As in runtime/core/model.h, every
 * field is 8 bytes wide. */
#ifndef FH_RUNTIME_LIBRARY_TABLES_H
#define FH_RUNTIME_LIBRARY_TABLES_H

#include "runtime/core/model.h"
#include "runtime/core/pairs.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  FH_CONTEXT_HEAD_BYTES = 256, /* the context's own fields, which its sizes and its state follow */
  FH_STATE_HEAD_BYTES = 64     /* of a saved state */
};

/* The bytes of one parameter in a checkpoint. */
typedef struct fh_piece {
  int64_t offset; /* within the weights, if the parameter is frozen, and else within the state */
  int64_t bytes;
  int64_t is_trained;
} fh_piece;

typedef struct fh_library {
  uint64_t state_signature; /* equal for models that lay out the same state in the same way */
  uint64_t settings_hash;   /* of the settings that give trained parameters their meaning */
  int64_t context_bytes;
  /* The model's arena_bytes and scratch stride, with room to align the first. */
  int64_t arena_bytes;
  int64_t thread_bytes;
  const void* embedded_weights; /* or null */
  fh_bytes embedded_records;    /* as a packed file has them */
  /* The rest is empty if the model trains nothing. */
  /* The records that a packed file gets once this library has trained its parameters. */
  fh_bytes saved_records;
  /* The records of the checkpoint that `checkpoint_head` names as its base, if it names one. */
  fh_bytes base_records;
  /* A saved safetensors file is this head, followed by the pieces. It is empty if that file would not be
   * whole. */
  fh_bytes checkpoint_head;
  int64_t piece_count;
  const fh_piece* pieces;
  const struct fh_gpu_calls* gpu; /* &fh_gpu, or null so that none of its code is linked */
} fh_library;

/* Defined by the generated object file. */
extern const fh_library fh_compiled_library;

#ifdef __cplusplus
}
#endif

#endif
