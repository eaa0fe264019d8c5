/* Calls a library where any allocation, lock or system call ends the process.
 *
 * usage: sealed WEIGHTS [malloc|lock|syscall]. With the second argument the program makes such a call itself,
 * to show that it is caught. */
#define _GNU_SOURCE
#include "check.h"
#include "one.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <math.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WRONG_RESULT = 3, ALLOCATED, LOCKED };

static volatile int is_watched;

static void leave(int status) { syscall(SYS_exit_group, status); }

/* These stand in for libc's own, also for its inner calls. */
#define WATCHED(name, parameters, arguments)                                                                 \
  void* __libc_##name parameters;                                                                            \
  void* name parameters {                                                                                    \
    if (is_watched) leave(ALLOCATED);                                                                        \
    return __libc_##name arguments;                                                                          \
  }
WATCHED(malloc, (size_t size), (size))
WATCHED(calloc, (size_t count, size_t size), (count, size))
WATCHED(realloc, (void* old, size_t size), (old, size))

/* The library has no use for these at any time. */
#define FORBIDDEN(status, result, name, ...)                                                                 \
  result name(__VA_ARGS__) {                                                                                 \
    leave(status);                                                                                           \
    return 0;                                                                                                \
  }
#pragma GCC diagnostic ignored "-Wunused-parameter"
FORBIDDEN(ALLOCATED, void*, aligned_alloc, size_t alignment, size_t size)
FORBIDDEN(ALLOCATED, int, posix_memalign, void** result, size_t alignment, size_t size)
FORBIDDEN(LOCKED, int, pthread_mutex_lock, pthread_mutex_t* lock)
FORBIDDEN(LOCKED, int, pthread_mutex_trylock, pthread_mutex_t* lock)
FORBIDDEN(LOCKED, int, pthread_rwlock_rdlock, pthread_rwlock_t* lock)
FORBIDDEN(LOCKED, int, pthread_rwlock_wrlock, pthread_rwlock_t* lock)
FORBIDDEN(LOCKED, int, pthread_spin_lock, pthread_spinlock_t* lock)
FORBIDDEN(LOCKED, int, pthread_once, pthread_once_t* once, void (*action)(void))

/* Unlike seccomp's strict mode, a filter forbids read and write too, and works under a container's own. */
static void allow_exit_alone(void) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
    leave(77);
}

static void sin_by(const char* how) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static void* volatile kept;
  if (strcmp(how, "malloc") == 0) kept = malloc(kept == NULL);
  if (strcmp(how, "lock") == 0) pthread_mutex_lock(&lock);
  if (strcmp(how, "syscall") == 0) syscall(SYS_getppid);
}

int main(int argc, char** argv) {
  static one_weights weights;
  static char memory[ONE_CONTEXT_BYTES], arena[ONE_ARENA_BYTES(1)], saved[ONE_SAVED_STATE_BYTES];
  static float x[ONE_PREDICT_X_COUNT], y[ONE_PREDICT_Y_COUNT];
  const one_options options = {
      .memory = memory, .memory_bytes = sizeof memory, .arena = arena, .arena_bytes = sizeof arena};
  one_context* context;
  one_message message;
  fill_rows(x, ONE_PREDICT_X_COUNT);

  is_watched = 1;
  CHECK(one_weights_load_file(&weights, argv[1], &message) == ONE_OK);
  allow_exit_alone();
  if (argc > 2) sin_by(argv[2]);

  /* No earlier call has warmed anything up, so lazy initialisation would be caught too. */
  int is_right = one_context_create(&weights, &options, &context, &message) == ONE_OK;
  for (int batch = 1; batch <= ONE_PREDICT_BATCH_MAX; ++batch)
    is_right &= one_predict(context, batch, x, y, &message) == ONE_OK && y[8 * batch - 1] != 0;
  is_right &= one_add(context, x, y, &message) == ONE_OK;
  is_right &= one_state_save(context, saved, sizeof saved, &message) == ONE_OK;
  is_right &= one_state_reset(context, &message) == ONE_OK;
  is_right &= one_state_restore(context, saved, sizeof saved, &message) == ONE_OK;
  is_right &= one_add(context, x, y, &message) == ONE_OK && y[0] == 2 * x[0];
  is_right &= one_predict(context, 65, x, y, &message) == ONE_REFUSED && strstr(message.text, "65") != NULL;
  x[1] = NAN;
  is_right &= one_add(context, x, y, &message) == ONE_REFUSED;
  one_context_destroy(context);
  leave(is_right ? 0 : WRONG_RESULT);
}
