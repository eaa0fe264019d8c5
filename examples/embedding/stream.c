/* A streaming Mamba-2 inside a plain C program, with no heap, no threads and no file of weights. It reads a
 * row of 7 numbers at a time, and prints a forecast after each.
 *
 *   fhc build models/mamba2.cpp --config models/mamba2-hft.toml --set training=false \
 *       --emit static --entry step --embed-weights -o libticker.a
 *   cc -I. examples/embedding/stream.c libticker.a -o stream
 *
 * Add --weights to the first command for a trained model. */
#include "ticker.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static char memory[TICKER_CONTEXT_BYTES];
static char arena[TICKER_ARENA_BYTES(1)];

/* A word that is no number becomes NaN, for which the model refuses the row. */
static int read_row(float* row) {
  for (int i = 0; i < TICKER_STEP_X_COUNT; ++i) {
    char word[64];
    char* end;
    if (scanf("%63s", word) != 1) return 0;
    row[i] = strtof(word, &end);
    if (*end != 0) row[i] = NAN;
  }
  return 1;
}

int main(void) {
  const ticker_options options = {
      .memory = memory, .memory_bytes = sizeof memory, .arena = arena, .arena_bytes = sizeof arena};
  ticker_context* context;
  ticker_message message;
  if (ticker_context_create(NULL, &options, &context, &message) != TICKER_OK) {
    fprintf(stderr, "%s\n", message.text);
    return 1;
  }

  float row[TICKER_STEP_X_COUNT];
  float forecast[TICKER_STEP_Y_COUNT];
  while (read_row(row)) {
    /* A row with NaN is refused and leaves the state as it was, so the stream can go on. */
    if (ticker_step(context, row, forecast, &message) == TICKER_OK)
      printf("%.9g\n", forecast[0]);
    else
      fprintf(stderr, "skipped a row: %s\n", message.text);
  }
  ticker_context_destroy(context);
  return 0;
}
