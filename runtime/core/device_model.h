/* The tables of a model that was compiled for a GPU. Its packers are still code for the CPU, but each other
 * entry is a list of launches. No launch depends on a size but through a loop's count, so an entry can be
 * captured once as a graph: kernels read the sizes from device memory, and share out their tasks among
 * however many blocks they are given. Every field is 8 bytes wide. */
#ifndef FH_RUNTIME_CORE_DEVICE_MODEL_H
#define FH_RUNTIME_CORE_DEVICE_MODEL_H

#include "runtime/core/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fh_kernel {
  const char* name; /* The name of its .entry in the PTX. */
  int64_t threads;  /* in a block, along x */
  /* No more blocks than this, which is at least 1, can have work. Fewer blocks give the same results. */
  int64_t blocks;
  int64_t least_blocks; /* With fewer blocks than this, some work would be left undone. */
  int64_t shared_bytes; /* The size of its dynamic shared memory. */
} fh_kernel;

/* Each argument is one 64-bit parameter. */
typedef enum fh_argument_kind {
  /* The address of an int64_t for each of fh_model::sizes. Only the sizes that the entry uses are read.
   * Within a loop over sequences, they are the current sequence's. */
  FH_ARGUMENT_SIZES,
  /* The iteration, from 0, of the enclosing loop at depth `at`; the outermost loop has depth 0. */
  FH_ARGUMENT_COUNTER,
  FH_ARGUMENT_INPUT, /* the address of input number `at`, aligned to FH_ALIGNMENT */
  FH_ARGUMENT_OUTPUT,
  FH_ARGUMENT_WEIGHTS, /* This and the next two are the address `at` bytes into that memory. */
  FH_ARGUMENT_STATE,
  FH_ARGUMENT_ARENA
} fh_argument_kind;

typedef struct fh_argument {
  int64_t kind;
  int64_t at;
} fh_argument;

/* Part of the arena; never empty. */
typedef struct fh_range {
  int64_t offset;
  int64_t bytes;
} fh_range;

typedef enum fh_loop_kind {
  FH_LOOP_PLAIN,
  FH_LOOP_SEQUENCES_IN_TURN,
  /* Each launch runs all iterations, one for each block along y. Kernels find their own rows of sizes. */
  FH_LOOP_SEQUENCES_AT_ONCE
} fh_loop_kind;

/* A launch, or a loop over other steps. */
typedef struct fh_step {
  int64_t kernel; /* an index into fh_device_model::kernels, or -1 for a loop */
  int64_t argument_count;
  const fh_argument* arguments;
  fh_extent trip_count; /* Only a loop has this and the steps below. */
  int64_t step_count;
  const struct fh_step* steps;
  /* For a driver that checks accesses: the buffers whose life begins before this step, and ends after it. */
  int64_t born_count;
  const fh_range* born;
  int64_t dying_count;
  const fh_range* dying;
  int64_t loop_kind;
  fh_extent first_sequence; /* of a loop over sequences */
} fh_step;

/* A version of an entry that is specialised for calls in which each narrowed size is from 1 to `limit`. A
 * call takes the first variant that applies among those for the set of kernels in use. The last variant lists
 * no sizes, so it always applies. */
typedef struct fh_variant {
  int64_t narrowed_count;
  const int64_t* narrowed; /* indices into fh_model::sizes */
  int64_t limit;
  int64_t step_count;
  const fh_step* steps;
  int64_t set; /* Its set of kernels: 0 is fh_model::device, 1 is that set's fallback, and so on. */
} fh_variant;

/* Kernels for this compute capability run on no other, and their launches overlap: each may start before
 * the earlier ones end, and waits for them before it touches anything but the sizes and the weights. */
enum { FH_HOPPER = 90 };

/* A set of kernels. All sets of a model share its weights and its state. */
typedef struct fh_device_model {
  const char* ptx;
  int64_t compute_capability; /* the least that can run it: 80 for sm_80 */
  int64_t driver_version;     /* the least that can load it, as cuDriverGetVersion counts */
  int64_t kernel_count;
  const fh_kernel* kernels;
  int64_t arena_bytes; /* on the device; fh_model::arena_bytes is then for the packers alone */
  const struct fh_device_model* fallback; /* for the GPUs and drivers that cannot run this set, or null */
} fh_device_model;

#ifdef __cplusplus
}
#endif

#endif
