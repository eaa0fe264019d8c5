/* The .fhw file of packed weights, which programs and libraries read and write through these functions alone.
 * docs/weights.md gives the layout. */
#ifndef FH_RUNTIME_CORE_PACKED_H
#define FH_RUNTIME_CORE_PACKED_H

#include "runtime/core/files.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FH_PACKED_MAGIC "FHWEIGHT"

/* Any other record is a text file of the checkpoint, under its own name. */
#define FH_ORIGIN_RECORD "origin"
#define FH_SOURCE_RECORD "source"
#define FH_STAMPS_RECORD "stamps"
#define FH_STATED_RECORD "settings"   /* fh_claims::stated */
#define FH_RECORDED_RECORD "recorded" /* fh_claims::recorded */
#define FH_FROZEN_RECORD "frozen"     /* a hash of the frozen parameters, if the model trains others */
#define FH_BASE_RECORD "base"         /* the fingerprint of the checkpoint that has those */
#define FH_ADAPTED_RECORD                                                                                    \
  "adapted"                     /* if the model has adapters, the fingerprint that they know their base by */
#define FH_FOLDS_RECORD "folds" /* fh_folding::hash, if the weights end in folds */

/* The values of FH_ORIGIN_RECORD. */
#define FH_ORIGIN_SEEDED "seeded"   /* never trained */
#define FH_ORIGIN_FOREIGN "foreign" /* from a checkpoint that fhc did not train */
#define FH_ORIGIN_TRAINED "trained" /* from a checkpoint that fhc trained */
#define FH_ORIGIN_SAVED "saved"     /* trained in a library, and in no other file */

/* The head of a packed file, which the records follow. */
typedef struct fh_packed_head {
  char magic[8];
  uint64_t version;
  uint64_t signature;
  uint64_t record_bytes;
  uint64_t weights_offset;
  uint64_t weight_bytes;
} fh_packed_head;

/* A set of weights that has been found to suit its model. */
typedef struct fh_packed {
  const char* weights;
  fh_bytes records;
  fh_bytes mapping; /* empty unless fh_packed_open made it */
  fh_bytes folded;  /* empty unless the file lacked the model's folds, so that `weights` had to be made */
} fh_packed;

/* These two refuse, with FH_BAD_DATA, what is not whole, has another version of the format, or was packed for
 * another model or with other settings. `name` and `reader`, "program" or "library", are for messages.
 * Weights that have all the parameters, but not the model's folds, are folded in memory. */
fh_status fh_packed_parse(const fh_model* model, fh_bytes file, const char* name, const char* reader,
                          fh_packed* packed, fh_message* message);
fh_status fh_packed_open(const fh_model* model, const char* path, const char* reader, fh_packed* packed,
                         fh_message* message);
void fh_packed_close(fh_packed* packed);

/* Gives false unless the bytes begin as a packed file does, whichever model it is for. */
bool fh_find_records(fh_bytes file, fh_bytes* records);

/* Writes all of a packed file but its weights, and gives their offset. Its records are `own`, and those of
 * `inherited` that `own` does not name. */
uint64_t fh_packed_begin(fh_draft* draft, const fh_model* model, fh_bytes own, fh_bytes inherited);

#ifdef __cplusplus
}
#endif

#endif
