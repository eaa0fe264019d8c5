/* Whether weights mean to a model what they meant when they were made. A setting such as a rotation's base or
 * the order of a column's labels changes the result and no shape, so a signature does not cover it. The
 * build, a program's --weights, `train --resume` and a library's load all ask here. */
#ifndef FH_RUNTIME_CORE_SETTINGS_H
#define FH_RUNTIME_CORE_SETTINGS_H

#include "runtime/core/pairs.h"
#include "runtime/core/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Among recorded settings, this has the version of the checkpoint's format. Version 1 recorded only the keys
 * under "data." and "train.", and later ones record every key. */
#define FH_VERSION_KEY "fhc.version"

/* What weights say of their model. Each is a list of pairs, and may be empty. */
typedef struct fh_claims {
  fh_bytes stated;   /* by a config.json or by GGUF's metadata */
  fh_bytes recorded; /* by fhc, which trained them */
} fh_claims;

/* If they do not agree, `fault` gets the words that follow the name of the weights in a message. `reader` is
 * "program", "library" or "build". */
bool fh_settings_agree(const fh_built_setting* settings, int64_t count, fh_claims claims, const char* reader,
                       fh_message* fault);

#ifdef __cplusplus
}
#endif

#endif
