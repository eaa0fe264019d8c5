/* Calls and destroys contexts in the child of a fork, which has none of their threads. */
#define _GNU_SOURCE
#include "check.h"
#include "two.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static float x[TWO_PREDICT_X_COUNT], wanted[TWO_PREDICT_Y_COUNT];

static void parallel_for(void* pool, int count, void (*task)(void*, int), void* data) {
  (void)pool;
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < count; ++i) task(data, i);
}

static void predict_again(two_context* context) {
  float y[TWO_PREDICT_Y_COUNT] = {0};
  CHECK(two_predict(context, TWO_PREDICT_BATCH_MAX, x, y, NULL) == TWO_OK);
  CHECK(memcmp((const void*)y, (const void*)wanted, sizeof y) == 0);
}

/* The child makes `calls` calls, and has a child that makes one fewer. */
static void fork_and_call(two_context* context, int calls) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20); /* ends a child that hangs */
    for (int i = 0; i < calls; ++i) predict_again(context);
    if (calls > 0) fork_and_call(context, calls - 1);
    two_context_destroy(context);
    _exit(0);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
  fill_rows(x, TWO_PREDICT_X_COUNT);
  const two_options options[] = {{.threads = 2}, {.threads = 2, .parallel_for = parallel_for}};
  for (int i = 0; i < 2; ++i) {
    two_context* context;
    CHECK(two_context_create(NULL, &options[i], &context, NULL) == TWO_OK);
    CHECK(two_predict(context, TWO_PREDICT_BATCH_MAX, x, wanted, NULL) == TWO_OK);
    fork_and_call(context, 2);
    predict_again(context);
    two_context_destroy(context);
  }
  return 0;
}
