/* A worker that runs every task itself, in order, so that it needs no atomics and its barrier never waits. */
#ifndef FH_RUNTIME_CORE_SERIAL_WORKER_H
#define FH_RUNTIME_CORE_SERIAL_WORKER_H

#include "runtime/core/model.h"

typedef struct fh_serial_worker {
  fh_worker worker; /* This comes first, so that a pointer to it can be cast to the serial worker. */
  int64_t next_task;
} fh_serial_worker;

static inline int64_t fh_claim_serially(fh_worker* worker, int64_t count) {
  fh_serial_worker* self = (fh_serial_worker*)worker;
  return self->next_task < count ? self->next_task++ : -1;
}

static inline void fh_serial_barrier(fh_worker* worker) { ((fh_serial_worker*)worker)->next_task = 0; }

static inline fh_serial_worker fh_serial_worker_with(void* scratch) {
  return (fh_serial_worker){.worker = {scratch, fh_claim_serially, fh_serial_barrier}};
}

#endif
