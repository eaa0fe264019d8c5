/* What each launch of a kernel does, for a profile of a model for the CPU. Nothing in fh_model points here,
 * so a caller that takes no profile can do without. */
#ifndef FH_RUNTIME_CORE_LAUNCHES_H
#define FH_RUNTIME_CORE_LAUNCHES_H

#include "runtime/core/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A part's value is `weight` times the least of its bounds, or 0 if that bound is negative. */
typedef struct fh_amount_part {
  double weight;
  int64_t bound_count;
  const fh_extent* bounds;
} fh_amount_part;

/* An amount of work, which is the sum of its parts. */
typedef struct fh_amount {
  int64_t part_count;
  const fh_amount_part* parts;
} fh_amount;

/* compiler/analysis/work.h says what is counted. */
typedef struct fh_kernel_work {
  const char* label;
  fh_amount float_operations;
  fh_amount int8_operations;
  fh_amount bytes;
} fh_kernel_work;

typedef struct fh_launch_site {
  const fh_kernel_work* kernel;
  const char* lines; /* "llama.cpp:40-42,57" */
} fh_launch_site;

typedef struct fh_launch_table {
  int64_t site_count;
  const fh_launch_site* sites; /* indexed by fh_worker::finished */
} fh_launch_table;

/* Defined by the generated object file, with all that it points to in a section of its own. */
extern const fh_launch_table fh_compiled_launches;

#ifdef __cplusplus
}
#endif

#endif
