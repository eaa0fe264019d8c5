/* Two models in one program, which is both C99 and C++. It writes the predictions of each.
 *
 * usage: together ONE.fhw OUT */
#include "check.h"
#include "one.h"
#include "two.h"

/* The runtime uses these names inside, and they must not clash with an application's. */
int fh_call = 1;
int fh_compiled_model = 2;

int main(int argc, char** argv) {
  static one_weights weights;
  static float x[ONE_PREDICT_X_COUNT], y[2][ONE_PREDICT_Y_COUNT];
  one_context* one;
  two_context* two;
  CHECK(argc == 3 && !ONE_HAS_EMBEDDED_WEIGHTS && TWO_HAS_EMBEDDED_WEIGHTS);
  CHECK(one_weights_load_file(&weights, argv[1], NULL) == ONE_OK);
  CHECK(one_context_create(&weights, NULL, &one, NULL) == ONE_OK);
  CHECK(two_context_create(NULL, NULL, &two, NULL) == TWO_OK);
  fill_rows(x, ONE_PREDICT_X_COUNT);
  CHECK(one_predict(one, ONE_PREDICT_X_DIM0, x, y[0], NULL) == ONE_OK);
  CHECK(two_predict(two, TWO_PREDICT_X_DIM0, x, y[1], NULL) == TWO_OK);

  typedef one_status awkward(one_context*, int64_t, const int32_t*, const int32_t*, const int32_t*, int32_t*,
                             one_message*);
  awkward* const entries[] = {one_a_b,   one_a_b_2, one_int_,    one_state_reset_2,
                              one_error, one_gr_e,  one_entry_9, one_context_2};
  const int32_t digits[] = {1, 2, 3, 4};
  for (int i = 0; i < 8; ++i) {
    int32_t result[2];
    CHECK(entries[i](one, 2, &digits[0], &digits[1], &digits[2], result, NULL) == ONE_OK);
    CHECK(result[0] == 1000 * (i + 1) + 123 && result[1] == result[0] + 1);
  }

  FILE* out = fopen(argv[2], "wb");
  CHECK(out != NULL && fwrite(y, sizeof y, 1, out) == 1 && fclose(out) == 0);
  two_context_destroy(two);
  one_context_destroy(one);
  one_weights_close(&weights);
  return 0;
}
