/* All that training asks of MPI. `fhc build --mpi` compiles mpi_calls.c into a program; in any other these
 * functions are null. A call that fails ends the job. */
#ifndef FH_TRAINING_MPI_CALLS_H
#define FH_TRAINING_MPI_CALLS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `rivals` counts the ranks that may run on some of this one's cores, itself included. */
__attribute__((weak)) void fh_mpi_join(int* rank, int* count, int* rivals);
/* Sums the values over all ranks, in place (an all-reduce). They are doubles or else floats. */
__attribute__((weak)) void fh_mpi_sum(void* values, int64_t count, int are_doubles);
__attribute__((weak)) void fh_mpi_leave(void);

#ifdef __cplusplus
}
#endif

#endif
