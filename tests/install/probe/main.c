#include <affine.h>

#include <stdio.h>

#ifndef WEIGHTS
#define WEIGHTS "affine.fhw"
#endif

int main(void) {
  static affine_weights weights;
  affine_context* context = NULL;
  affine_message message;
  const float x = 1;
  float y = 0;
  if (affine_weights_load_file(&weights, WEIGHTS, &message) != AFFINE_OK ||
      affine_context_create(&weights, NULL, &context, &message) != AFFINE_OK ||
      affine_forward(context, &x, &y, &message) != AFFINE_OK) {
    fprintf(stderr, "%s\n", message.text);
    return 1;
  }
  printf("%g\n", y);
  affine_context_destroy(context);
  affine_weights_close(&weights);
  return 0;
}
