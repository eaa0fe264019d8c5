/* The few instructions that differ between processors. */
#ifndef FH_RUNTIME_CORE_PROCESSOR_H
#define FH_RUNTIME_CORE_PROCESSOR_H

#include <stdint.h>

/* FH_KERNEL_FLOAT_MODE rounds to nearest, traps nothing, and reads and writes denormals as zero. It is
 * set whole, not added to the caller's mode, so that every worker computes the same bits. */

#ifdef __x86_64__

#include <xmmintrin.h>

enum { FH_KERNEL_FLOAT_MODE = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | 1 << 6 /* denormals are zero */ };

static inline uint64_t fh_float_mode(void) { return _mm_getcsr(); }
static inline void fh_set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static inline void fh_spin_hint(void) { _mm_pause(); }

#elif defined(__aarch64__)

enum { FH_KERNEL_FLOAT_MODE = 1 << 24 /* FPCR.FZ */ };

/* FPCR in the low half, and FPSR in the high half. */
static inline uint64_t fh_float_mode(void) {
  uint64_t control, status;
  __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(status));
  return status << 32 | (uint32_t)control;
}
static inline void fh_set_float_mode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, %1" : : "r"(mode & UINT32_MAX), "r"(mode >> 32) : "memory");
}
/* Most cores treat `yield` as a no-op, whereas `isb` waits about as long as x86's `pause`. */
static inline void fh_spin_hint(void) { __asm__ volatile("isb"); }

#else
#error "the runtime supports x86-64 and AArch64"
#endif

#endif
