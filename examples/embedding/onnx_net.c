/* Calls the library that docs/onnx.md builds from net.onnx, on a batch of two rows. */
#include "net.h"

#include <stdio.h>

static char memory[NET_CONTEXT_BYTES];
static char arena[NET_ARENA_BYTES(1)];

int main(void) {
  const net_options options = {
      .memory = memory, .memory_bytes = sizeof memory, .arena = arena, .arena_bytes = sizeof arena};
  const float x[2][4] = {{1, 2, 3, 4}, {0, -1, 0, 1}};
  float y[2][3];
  net_context* context;
  net_message message;
  if (net_context_create(NULL, &options, &context, &message) != NET_OK ||
      net_forward(context, 2, &x[0][0], &y[0][0], &message) != NET_OK) {
    fprintf(stderr, "%s\n", message.text);
    return 1;
  }
  for (int row = 0; row < 2; ++row) printf("%f %f %f\n", y[row][0], y[row][1], y[row][2]);
  net_context_destroy(context);
  return 0;
}
