/* LLVM calls these where a processor has no rounding instruction, as on baseline x86-64. They are defined
 * here so that a library needs no libm. Adding and then subtracting 2^23, or 2^52 for a double, drops the
 * fraction; this relies on the kernels' mode of rounding to nearest. */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a suffix */
#define DEFINE_ROUNDING(real, suffix, least_without_fraction)                                                \
  real roundeven##suffix(real x) {                                                                           \
    const real size = __builtin_fabs##suffix(x);                                                             \
    if (!(size < least_without_fraction)) return x;                                                          \
    return __builtin_copysign##suffix((size + least_without_fraction) - least_without_fraction, x);          \
  }                                                                                                          \
  real floor##suffix(real x) {                                                                               \
    const real nearest = roundeven##suffix(x);                                                               \
    return nearest > x ? nearest - 1 : nearest;                                                              \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTBEGIN(misc-use-internal-linkage): generated code calls them */
DEFINE_ROUNDING(float, f, 0x1p23F)
DEFINE_ROUNDING(double, , 0x1p52)
/* NOLINTEND(misc-use-internal-linkage) */
