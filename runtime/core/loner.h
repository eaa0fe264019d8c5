/* A team of one thread. */
#ifndef FH_RUNTIME_CORE_LONER_H
#define FH_RUNTIME_CORE_LONER_H

#include "runtime/core/model.h"

typedef struct fh_loner {
  fh_worker worker; /* first, so that the code's pointer is the loner's */
  int64_t next_task;
} fh_loner;

static inline int64_t fh_claim_alone(fh_worker* worker, int64_t count) {
  fh_loner* self = (fh_loner*)worker;
  return self->next_task < count ? self->next_task++ : -1;
}

static inline void fh_barrier_alone(fh_worker* worker) { ((fh_loner*)worker)->next_task = 0; }

static inline fh_loner fh_loner_with(void* scratch) {
  return (fh_loner){.worker = {scratch, fh_claim_alone, fh_barrier_alone}};
}

#endif
