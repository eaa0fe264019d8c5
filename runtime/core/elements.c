#include "runtime/core/internal.h"

#include <string.h>

int64_t fh_element_count(const fh_tensor* tensor, const int64_t* sizes) {
  int64_t count = 1;
  for (int64_t axis = 0; axis < tensor->rank; ++axis) count *= fh_evaluate(&tensor->shape[axis], sizes);
  return count;
}

int64_t fh_element_bytes(int64_t dtype) {
  static const int8_t bytes[] = {[FH_F64] = 8, [FH_F32] = 4, [FH_BF16] = 2, [FH_F16] = 2,
                                 [FH_I8] = 1,  [FH_I32] = 4, [FH_I64] = 8,  [FH_BOOL] = 1};
  return bytes[dtype];
}

int64_t fh_tensor_bytes(const fh_tensor* tensor, const int64_t* sizes) {
  return fh_element_count(tensor, sizes) * fh_element_bytes(tensor->dtype);
}

/* Tests all the floats in a 64-bit word at once (SWAR). NaN and infinity have an exponent of all ones, so
 * adding 1 to it carries into the place of the sign: for an f16, 0x7C00 + 0x0400 is 0x8000. This raises no
 * floating-point flag, and the compiler vectorises it. */
static uint64_t carries(uint64_t word, uint64_t exponents) {
  const uint64_t lowest_bits = exponents & ~(exponents << 1);
  const uint64_t signs = (exponents << 1) & ~exponents;
  return ((word & exponents) + lowest_bits) & signs;
}

int64_t fh_find_not_finite(const void* elements, int64_t dtype, int64_t count) {
  static const uint64_t exponent_masks[] = {[FH_F64] = 0x7FF0000000000000,
                                            [FH_F32] = 0x7F8000007F800000,
                                            [FH_BF16] = 0x7F807F807F807F80,
                                            [FH_F16] = 0x7C007C007C007C00};
  if (dtype > FH_F16) return -1;
  const uint64_t exponents = exponent_masks[dtype];
  const char* bytes = elements;
  const int64_t width = fh_element_bytes(dtype);
  const int64_t words = count * width / 8;

  uint64_t found = 0;
  for (int64_t i = 0; i < words; ++i) {
    uint64_t word;
    memcpy(&word, bytes + i * 8, 8);
    found |= carries(word, exponents);
  }
  for (int64_t position = found != 0 ? 0 : words * 8 / width; position < count; ++position) {
    uint64_t word = 0;
    memcpy(&word, bytes + position * width, width);
    if (carries(word, exponents) != 0) return position;
  }
  return -1;
}
