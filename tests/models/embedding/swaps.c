/* Eight threads with their own contexts share weights that are swapped under them. Some contexts have a team,
 * and some a pool. Each result must be that of one set, and a set that was said to be free is spoilt at once.
 *
 * usage: swaps FIRST.fhw SECOND.fhw [race]. With `race` two threads share memory, to show that it is caught.
 */
#define _GNU_SOURCE
#include "check.h"
#include "one.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum { CALLERS = 8, SWAPS = 60, ROWS = ONE_PREDICT_BATCH_MAX, COUNT = ONE_PREDICT_Y_COUNT, WORKERS = 3 };

static one_weights weights;
static float x[ONE_PREDICT_X_COUNT], expected[2][COUNT];
static atomic_int is_over, seen[2];

typedef struct task_call {
  void (*task)(void*, int);
  void* data;
  int index;
} task_call;

static void* run_task(void* argument) {
  const task_call* call = argument;
  call->task(call->data, call->index);
  return NULL;
}

static void together(void* pool, int count, void (*task)(void*, int), void* data) {
  CHECK(pool == &weights && count == WORKERS);
  pthread_t threads[WORKERS];
  task_call calls[WORKERS];
  for (int i = 0; i < count; ++i) {
    calls[i] = (task_call){task, data, i};
    CHECK(pthread_create(&threads[i], NULL, run_task, &calls[i]) == 0);
  }
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}

/* This pool runs its tasks one after another, so workers that waited at a barrier would hang. */
static void in_turn(void* pool, int count, void (*task)(void*, int), void* data) {
  (void)pool;
  while (count-- > 0) task(data, count);
}

static void* call_until_over(void* options) {
  one_context* context;
  CHECK(one_context_create(&weights, options, &context, NULL) == ONE_OK);
  do {
    float y[COUNT] = {0};
    CHECK(one_predict(context, ROWS, x, y, NULL) == ONE_OK);
    const int set = memcmp(y, expected[0], sizeof y) != 0;
    CHECK(memcmp(y, expected[set], sizeof y) == 0);
    atomic_fetch_add_explicit(&seen[set], 1, memory_order_relaxed);
    sched_yield();
  } while (!atomic_load_explicit(&is_over, memory_order_relaxed));
  one_context_destroy(context);
  return NULL;
}

static size_t read_whole(const char* path, char* bytes, size_t capacity) {
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL);
  const size_t size = fread(bytes, 1, capacity, file);
  fclose(file);
  return size;
}

/* The first set comes from its file, and the second from memory. */
static void swap_many_times(char** paths) {
  static _Alignas(64) char memory[1 << 17];
  for (int swap = 1; swap <= SWAPS; ++swap) {
    const int set = swap % 2;
    const int before = atomic_load_explicit(&seen[set], memory_order_relaxed);
    if (set == 1) {
      CHECK(one_weights_load_memory(&weights, memory, read_whole(paths[1], memory, sizeof memory), NULL) ==
            ONE_OK);
    } else {
      CHECK(one_weights_load_file(&weights, paths[0], NULL) == ONE_OK);
      while (!one_weights_release_old(&weights, swap % 4)) sched_yield();
      memset(memory, 0xFF, sizeof memory);
    }
    while (atomic_load_explicit(&seen[set], memory_order_relaxed) < before + CALLERS) sched_yield();
  }
}

int main(int argc, char** argv) {
  fill_rows(x, ONE_PREDICT_X_COUNT);
  for (int set = 1; set >= 0; --set) {
    one_context* context;
    CHECK(one_weights_load_file(&weights, argv[1 + set], NULL) == ONE_OK);
    CHECK(one_context_create(&weights, NULL, &context, NULL) == ONE_OK);
    CHECK(one_predict(context, ROWS, x, expected[set], NULL) == ONE_OK);
    one_context_destroy(context);
  }
  CHECK(memcmp(expected[0], expected[1], sizeof expected[0]) != 0);

  static char one_place[ONE_CONTEXT_BYTES];
  one_options options[CALLERS] = {{.threads = 2},
                                  {.threads = WORKERS, .parallel_for = together, .pool = &weights},
                                  {.threads = 7, .parallel_for = in_turn}};
  if (argc > 3)
    options[6] = options[7] = (one_options){.memory = one_place, .memory_bytes = sizeof one_place};
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; ++i)
    CHECK(pthread_create(&callers[i], NULL, call_until_over, &options[i]) == 0);
  swap_many_times(argv + 1);
  atomic_store(&is_over, 1);
  for (int i = 0; i < CALLERS; ++i) pthread_join(callers[i], NULL);
  one_weights_close(&weights);
  return 0;
}
