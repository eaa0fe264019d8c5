/* Measures the jitter that the machine itself adds to a short call, as a baseline for a program's.
 *
 *   bare_loop MICROSECONDS    prints p99.9 over the median, for a chain of multiplications of that length */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS = 100000, TRIAL_STEPS = 1000000 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static double time_chain(long steps) {
  const double start = now();
  unsigned long value = 3;
  for (long i = 0; i < steps; ++i) {
    value *= value;
    __asm__ volatile("" : "+r"(value));
  }
  return now() - start;
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int argc, char** argv) {
  static double times[CALLS];
  if (argc != 2) return 2;
  const long steps = (long)(strtod(argv[1], NULL) / time_chain(TRIAL_STEPS) * TRIAL_STEPS);
  for (int i = 0; i < CALLS; ++i) times[i] = time_chain(steps);
  qsort(times, CALLS, sizeof *times, compare);
  return printf("%f\n", times[CALLS - CALLS / 1000] / times[CALLS / 2]) < 0;
}
