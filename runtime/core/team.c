/* A fork-join thread team, with work stealing and a spin-then-park barrier. Every worker runs the entry's
 * code from start to end, and the code divides each phase (the stretch between two barriers) into tasks
 * that workers claim.
 *
 * Work stealing. A phase's tasks are cut into one contiguous share for each worker. The owner takes its
 * share from the front, so that it streams through memory and meets the same data on every call. A worker
 * that has run out steals from the back of another's share. With 8 tasks and 2 workers, worker 0 runs 0,
 * 1, 2, 3 and then steals 7, 6, ... until it meets worker 1, which began at 4. Both ends of a share are
 * counted in one word, so a single fetch-and-add decides who has a task, and the word stays in its owner's
 * cache until someone steals.
 *
 * Waiting. Spinning is the fastest way to wait while every worker has a CPU, and the slowest when the
 * awaited worker needs the very CPU, or the quota, that the spinner is using. So a waiter spins for long
 * only if the team fits the machine and no teammate was last seen on its CPU. After that it sleeps on a
 * futex.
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
  /* A worker spins long enough to outlast an uneven phase, or the pause in which a caller samples a token. */
  SPIN_NANOSECONDS = 500 * 1000
};

/* An event count: threads wait until `epoch` differs from the value that they last saw. */
typedef struct event {
  alignas(PRIVATE_LINE) atomic_uint epoch;
  atomic_uint sleepers;
} event;

/* Counts the tasks taken from one share: by its owner in the low 32 bits, and by other workers in the high
 * 32 bits. A share must therefore hold fewer than 2^31 tasks. */
typedef struct claim_counter {
  alignas(PRIVATE_LINE) _Atomic uint64_t claims;
} claim_counter;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the padding keeps cache lines apart */
typedef struct member {
  fh_worker worker; /* This comes first, so that a pointer to it can be cast to the member. */
  fh_team* team;
  pthread_t thread;
  int index;
  int shares_emptied; /* How many shares it has found empty in this phase, starting with its own. */
  unsigned phase;     /* barriers passed since the team began */
  /* Even and odd phases have a counter each, so that one can be cleared while slower workers still steal
   * from the other. */
  claim_counter claim_counters[2];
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
  pid_t process; /* The process that started the threads; it differs after a fork. */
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

/* Tells the teammates which CPU this worker is on. It writes only when that has changed, since a write
 * takes the cache line away from its readers. */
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
  /* These operations and those in `announce` are sequentially consistent, so no wake-up is lost: either
   * `announce` sees this sleeper, or this thread sees the new epoch. */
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
    /* The bounds are rounded up, so that a single task goes to the calling thread, which is never asleep. */
    const int64_t begin = (count * owner + size - 1) / size;
    const int64_t end = (count * (owner + 1) + size - 1) / size;
    if (begin == end) continue;

    /* Relaxed order is enough, because the barriers order the tasks' data. A stealing worker reads the
     * counter before it adds to it, so that it does not take the cache line of a share that is already
     * empty. */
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

/* Stops and joins the threads, which leaves a team of one. */
static void end_threads(fh_team* team, int members_started) {
  team->current.entry = NULL;
  announce(&team->dispatched);
  for (int i = 1; i < members_started; ++i) pthread_join(team->members[i].thread, NULL);
  team->size = 1;
}

/* A worker blocks signals, so that the program's handlers run on the program's own threads. Faults stay
 * unblocked, since they can only go to the thread that caused them. */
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

/* Initialises the whole team and starts its threads. After a failure the team has one member. */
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
  /* After a fork the threads are started again. If that fails, the calling thread computes the same
   * results alone. */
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
    /* This waits until every worker has left the code, since the caller may then free the frame or unload
     * the code. */
    barrier_in_team(&team->members[0].worker);
  }
  fh_set_float_mode(callers_mode);
}
