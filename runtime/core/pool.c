/* Runs a call on the application's own thread pool, by guided self-scheduling: workers take runs of tasks
 * from one shared counter, and the runs shrink as a phase ends. Two workers take 16 tasks in runs of 4, 3,
 * 3, 2, 1, 1, 1 and 1.
 *
 * A pool may start its workers late, or one after another, so a barrier cannot wait for all workers to
 * arrive. It waits instead until the phase's tasks are finished, and only running workers ever hold tasks.
 *
 * Tasks are numbered through the whole call. Every worker learns each phase's count as it runs the code,
 * so one that starts late finds the early phases finished, and passes through them until it catches up. */
#include "runtime/core/internal.h"
#include "runtime/core/processor.h"
#include "runtime/core/serial_worker.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

enum { SPINS = 2000, NAP_NANOSECONDS = 20 * 1000 };

typedef struct pooled_call {
  alignas(128) _Atomic int64_t claimed; /* the claim counter */
  alignas(128) _Atomic int64_t finished;
  alignas(128) atomic_bool is_over;
  int threads;
  const fh_entry* entry;
  const fh_frame* frame;
  char* scratch;
  int64_t scratch_stride;
} pooled_call;

typedef struct pool_worker {
  fh_worker worker; /* This comes first, so that a pointer to it can be cast to the pool worker. */
  pooled_call* call;
  int64_t phase_begin, phase_end;
  int64_t next, run_end; /* The worker has claimed the tasks [next, run_end), and not yet run them. */
  int64_t taken;         /* How many tasks it has claimed in this phase. */
} pool_worker;

/* Takes runs of adjacent tasks, which get shorter toward the end of the phase. */
static int64_t claim_in_pool(fh_worker* worker, int64_t count) {
  pool_worker* self = (pool_worker*)worker;
  self->phase_end = self->phase_begin + count;
  while (self->next == self->run_end) {
    int64_t first = atomic_load_explicit(&self->call->claimed, memory_order_relaxed);
    if (first >= self->phase_end) return -1;
    const int64_t length = 1 + (self->phase_end - first - 1) / (2 * self->call->threads);
    if (!atomic_compare_exchange_weak_explicit(&self->call->claimed, &first, first + length,
                                               memory_order_relaxed, memory_order_relaxed))
      continue;
    self->next = first;
    self->run_end = first + length;
    self->taken += length;
  }
  return self->next++ - self->phase_begin;
}

static void barrier_in_pool(fh_worker* worker) {
  pool_worker* self = (pool_worker*)worker;
  if (self->taken > 0) atomic_fetch_add_explicit(&self->call->finished, self->taken, memory_order_release);
  self->taken = 0;
  self->phase_begin = self->phase_end;
  for (int64_t tries = 0; atomic_load_explicit(&self->call->finished, memory_order_acquire) < self->phase_end;
       ++tries) {
    /* A long wait sleeps, because the worker that holds the last task may need this CPU. */
    if (tries < SPINS)
      fh_spin_hint();
    else
      nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
  }
}

static void join_call(void* data, int index) {
  pooled_call* call = data;
  if (atomic_load_explicit(&call->is_over, memory_order_relaxed)) return;
  const uint64_t callers_mode = fh_float_mode();
  fh_set_float_mode(FH_KERNEL_FLOAT_MODE);
  char* scratch = call->scratch ? call->scratch + index * call->scratch_stride : NULL;
  fh_serial_worker alone = fh_serial_worker_with(scratch);
  pool_worker self = {.worker = {scratch, claim_in_pool, barrier_in_pool, .alone = &alone.worker},
                      .call = call};
  call->entry->code(call->frame, &self.worker);
  atomic_store_explicit(&call->is_over, true, memory_order_relaxed);
  fh_set_float_mode(callers_mode);
}

void fh_pool_run(const fh_pool* pool, const fh_entry* entry, const fh_frame* frame, char* scratch,
                 int64_t scratch_stride) {
  pooled_call call = {.threads = pool->threads,
                      .entry = entry,
                      .frame = frame,
                      .scratch = scratch,
                      .scratch_stride = scratch_stride};
  /* A fork leaves the pool's threads behind, and a pool such as OpenMP's would wait for them for ever. */
  if (getpid() == pool->process)
    pool->parallel_for(pool->data, pool->threads, join_call, &call);
  else
    join_call(&call, 0);
}
