/* The thread team. A call is one dispatch: every worker runs the entry's code from start to end, and
 * the code divides each phase (the stretch between two barriers) into tasks that workers claim.
 *
 * Claiming. A phase's tasks are cut into one contiguous share for each worker. The owner takes its share
 * from the front, so that it streams through memory and meets the same data on every call. A worker that
 * has run out takes from the back of another's share. Both ends are counted in one word, so a single
 * fetch-and-add decides who has a task, and the word stays in its owner's cache until a thief comes.
 *
 * Waiting. Spinning is the fastest way to wait while every worker has a CPU, and the slowest when the
 * awaited worker needs the very CPU, or the quota, that the spinner is burning. So a waiter spins for
 * long only if the team fits the machine and no teammate was last seen on its CPU; then it sleeps.
 *
 * Forking. A child has the team's memory but none of its threads, so its first call starts them again. */
#include "runtime/core/internal.h"
#include "runtime/core/processor.h"
#include "runtime/core/serial_worker.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
  PRIVATE_LINE = 128,   /* cache lines are prefetched in pairs */
  SPINS_PER_ROUND = 32, /* about a microsecond */
  /* Outlasts an uneven phase, and the pause in which a caller samples a token. */
  SPIN_NANOSECONDS = 500 * 1000
};

/* A count that threads wait to see change. */
typedef struct event {
  alignas(PRIVATE_LINE) atomic_uint epoch;
  atomic_uint sleepers;
} event;

/* Claims on one share: the owner's in the low half, and thieves' in the high half. A share must
 * therefore hold fewer than 2^31 tasks. */
typedef struct claim_counter {
  alignas(PRIVATE_LINE) _Atomic uint64_t claims;
} claim_counter;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the padding keeps cache lines apart */
typedef struct member {
  fh_worker worker; /* first, so that the code's pointer is the member's */
  fh_team* team;
  pthread_t thread;
  int index;
  int shares_emptied; /* in this phase, starting with its own */
  unsigned phase;     /* barriers passed since the team began */
  claim_counter
      claim_counters[2]; /* for even and odd phases: one is cleared while the other may still be robbed */
  alignas(PRIVATE_LINE) atomic_int last_cpu;
} member;

typedef struct job {
  const fh_entry* entry; /* null tells the threads to end */
  const fh_frame* frame;
  char* scratch;
  int64_t scratch_stride;
} job;

struct fh_team {
  int size;
  bool crowded;  /* more threads than can run at once */
  pid_t process; /* in which the threads run */
  alignas(PRIVATE_LINE) job current;
  event dispatched;
  event released; /* its epoch is the phase */
  alignas(PRIVATE_LINE) atomic_int arrivals;
  member members[];
};

/* ---- Waiting ---- */

static int64_t now_in_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Writes only on a move, so that the line stays shared. */
static int publish_cpu(member* self) {
  const int cpu = sched_getcpu();
  if (atomic_load_explicit(&self->last_cpu, memory_order_relaxed) != cpu)
    atomic_store_explicit(&self->last_cpu, cpu, memory_order_relaxed);
  return cpu;
}

static bool shares_cpu_with_teammate(member* self) {
  const int cpu = publish_cpu(self);
  for (int i = 0; cpu >= 0 && i < self->team->size; ++i)
    if (i != self->index &&
        atomic_load_explicit(&self->team->members[i].last_cpu, memory_order_relaxed) == cpu)
      return true;
  return false;
}

static bool changed_within_round(event* awaited, unsigned seen) {
  for (int i = 0; i < SPINS_PER_ROUND; ++i) {
    if (atomic_load_explicit(&awaited->epoch, memory_order_acquire) != seen) return true;
    fh_spin_hint();
  }
  return false;
}

static void await_change(member* self, event* awaited, unsigned seen) {
  if (changed_within_round(awaited, seen)) return;
  if (!self->team->crowded) {
    const int64_t deadline = now_in_nanoseconds() + SPIN_NANOSECONDS;
    while (!shares_cpu_with_teammate(self) && now_in_nanoseconds() < deadline)
      if (changed_within_round(awaited, seen)) return;
  }
  /* Sequentially consistent, as in `announce`: either that sees this sleeper, or this sees the change. */
  atomic_fetch_add(&awaited->sleepers, 1);
  while (atomic_load(&awaited->epoch) == seen)
    syscall(SYS_futex, &awaited->epoch, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
  atomic_fetch_sub(&awaited->sleepers, 1);
  publish_cpu(self);
}

static void announce(event* happened) {
  atomic_fetch_add(&happened->epoch, 1);
  if (atomic_load(&happened->sleepers) > 0)
    syscall(SYS_futex, &happened->epoch, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* ---- What the generated code calls ---- */

static int64_t claims_made(uint64_t claims) { return (int64_t)((claims & UINT32_MAX) + (claims >> 32)); }

static int64_t claim_in_team(fh_worker* worker, int64_t count) {
  member* self = (member*)worker;
  const int size = self->team->size;
  for (; self->shares_emptied < size; ++self->shares_emptied) {
    const int owner = (self->index + self->shares_emptied) % size;
    /* Rounded up, so that a lone task goes to the calling thread, which is never asleep. */
    const int64_t begin = (count * owner + size - 1) / size;
    const int64_t end = (count * (owner + 1) + size - 1) / size;
    if (begin == end) continue;

    /* Relaxed: the barriers order the tasks' data. A thief looks first, which leaves the line shared. */
    _Atomic uint64_t* claims = &self->team->members[owner].claim_counters[self->phase % 2].claims;
    const bool own = owner == self->index;
    if (!own && claims_made(atomic_load_explicit(claims, memory_order_relaxed)) >= end - begin) continue;
    const uint64_t before =
        atomic_fetch_add_explicit(claims, own ? 1 : UINT64_C(1) << 32, memory_order_relaxed);
    if (claims_made(before) >= end - begin) continue;
    return own ? begin + (int64_t)(before & UINT32_MAX) : end - 1 - (int64_t)(before >> 32);
  }
  return -1;
}

/* Ends this member's phase. The last to arrive releases the others, and alone gets true. */
static bool arrive(member* self) {
  fh_team* team = self->team;
  ++self->phase;
  self->shares_emptied = 0;
  atomic_store_explicit(&self->claim_counters[self->phase % 2].claims, 0, memory_order_relaxed);
  publish_cpu(self);

  if (atomic_fetch_add_explicit(&team->arrivals, 1, memory_order_acq_rel) + 1 < team->size) return false;
  atomic_store_explicit(&team->arrivals, 0, memory_order_relaxed);
  announce(&team->released);
  return true;
}

static void barrier_in_team(fh_worker* worker) {
  member* self = (member*)worker;
  if (!arrive(self)) await_change(self, &self->team->released, self->phase - 1);
}

/* ---- Dispatch ---- */

static void take_part(member* self) {
  const job* current = &self->team->current;
  self->worker.scratch = current->scratch ? current->scratch + self->index * current->scratch_stride : NULL;
  fh_serial_worker alone = fh_serial_worker_with(self->worker.scratch);
  self->worker.alone = &alone.worker;
  current->entry->code(current->frame, &self->worker);
}

static void* serve(void* argument) {
  member* self = argument;
  fh_set_float_mode(FH_KERNEL_FLOAT_MODE);
  for (unsigned calls = 0;; ++calls) {
    await_change(self, &self->team->dispatched, calls);
    if (self->team->current.entry == NULL) return NULL;
    take_part(self);
    arrive(self);
  }
}

/* ---- Starting and ending ---- */

/* Leaves a team of one. */
static void end_threads(fh_team* team, int members_started) {
  team->current.entry = NULL;
  announce(&team->dispatched);
  for (int i = 1; i < members_started; ++i) pthread_join(team->members[i].thread, NULL);
  team->size = 1;
}

/* The program's signals stay with the program's own threads; faults cannot be sent elsewhere. */
static int start_thread(member* self) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  const int error = pthread_create(&self->thread, NULL, serve, self);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return error;
}

/* Sets all of the team anew. If that fails, it is a team of one. */
static fh_status start_threads(fh_team* team, int threads, fh_message* message) {
  memset(team, 0, sizeof *team);
  team->size = threads;
  team->crowded = threads > 1 && threads > fh_usable_cpus("");
  if (threads > 1) team->process = getpid(); /* a call on one thread makes no system call */
  for (int i = 0; i < threads; ++i)
    team->members[i] =
        (member){.worker = {NULL, claim_in_team, barrier_in_team}, .team = team, .index = i, .last_cpu = -1};
  for (int i = 1; i < threads; ++i) {
    const int error = start_thread(&team->members[i]);
    if (error == 0) continue;
    end_threads(team, i);
    return fh_fail(message, FH_NO_RESOURCES, "cannot start thread %d of %d: %s", i + 1, threads,
                   strerror(error));
  }
  return FH_OK;
}

fh_status fh_team_create(int threads, fh_team** result, fh_message* message) {
  *result = NULL;
  if (threads < 1 || threads > FH_MAX_THREADS)
    return fh_fail(message, FH_BAD_ARGUMENT, "the thread count is %d, outside 1..%d", threads,
                   FH_MAX_THREADS);
  const size_t bytes = sizeof(fh_team) + threads * sizeof(member);
  fh_team* team = aligned_alloc(PRIVATE_LINE, bytes);
  if (team == NULL) return fh_fail(message, FH_NO_RESOURCES, "no memory for a team of %d threads", threads);

  const fh_status status = start_threads(team, threads, message);
  if (status == FH_OK)
    *result = team;
  else
    free(team);
  return status;
}

void fh_team_destroy(fh_team* team) {
  if (team == NULL) return;
  if (team->size > 1 && team->process == getpid()) end_threads(team, team->size);
  free(team);
}

/* ---- Calling ---- */

int fh_team_size(const fh_team* team) { return team != NULL ? team->size : 1; }

void fh_team_run(fh_team* team, const fh_entry* entry, const fh_frame* frame, char* scratch,
                 int64_t scratch_stride) {
  /* If they cannot start, the calling thread gives the same results alone. */
  if (fh_team_size(team) > 1 && team->process != getpid()) start_threads(team, team->size, NULL);
  const uint64_t callers_mode = fh_float_mode();
  fh_set_float_mode(FH_KERNEL_FLOAT_MODE);
  if (fh_team_size(team) == 1) {
    fh_serial_worker alone = fh_serial_worker_with(scratch);
    fh_serial_worker self = alone;
    self.worker.alone = &alone.worker;
    entry->code(frame, &self.worker);
  } else {
    team->current = (job){entry, frame, scratch, scratch_stride};
    announce(&team->dispatched);
    take_part(&team->members[0]);
    /* The caller may free the frame, or unload the code, once all have left it. */
    barrier_in_team(&team->members[0].worker);
  }
  fh_set_float_mode(callers_mode);
}
