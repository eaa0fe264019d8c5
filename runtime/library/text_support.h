/* What a model's library exports besides, for its text library alone. */
#ifndef FH_RUNTIME_LIBRARY_TEXT_SUPPORT_H
#define FH_RUNTIME_LIBRARY_TEXT_SUPPORT_H

#include "runtime/core/model.h"
#include "runtime/library/api.h"

#ifdef __cplusplus
extern "C" {
#endif

const fh_model* fhlib_internal_model(void);

/* Shows `read` the records of the current weights, which last until it returns, and gives its status. */
fhlib_status fhlib_internal_records(fhlib_weights* weights,
                                    fhlib_status (*read)(void* data, const char* records, size_t size),
                                    void* data, fhlib_message* message);

#ifdef __cplusplus
}
#endif

#endif
