/* Checks that weights were made with the same settings as the model that is to use them. A setting such as
 * RoPE's base, or the order of a column's labels, changes the results but no shape, so the model's
 * signature does not cover it. The build, a program's --weights, `train --resume` and a library's load all
 * use this check. */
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
  fh_bytes stated;   /* These come from a config.json or from GGUF's metadata. */
  fh_bytes recorded; /* fhc recorded these when it trained the weights. */
} fh_claims;

/* If they do not agree, `fault` gets the words that follow the name of the weights in a message. `reader` is
 * "program", "library" or "build". */
bool fh_settings_agree(const fh_built_setting* settings, int64_t count, fh_claims claims, const char* reader,
                       fh_message* fault);

#ifdef __cplusplus
}
#endif

#endif
