/* What the programs of this folder share. */
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                                     \
  do {                                                                                                       \
    if (!(condition)) {                                                                                      \
      fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition);                                    \
      exit(1);                                                                                               \
    }                                                                                                        \
  } while (0)

static inline void fill_rows(float* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = (float)(i * 37 % 64 - 32) / 16;
}
