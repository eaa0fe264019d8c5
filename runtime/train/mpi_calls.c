#include "mpi_calls.h"

#include <mpi.h>
#include <sched.h>
#include <stddef.h>

static int count_rivals(void) {
  MPI_Comm machine;
  int neighbours = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &neighbours);

  cpu_set_t own;
  CPU_ZERO(&own);
  sched_getaffinity(0, sizeof own, &own);
  int rivals = 0;
  for (int neighbour = 0; neighbour < neighbours; ++neighbour) {
    cpu_set_t common = own;
    MPI_Bcast(&common, sizeof common, MPI_BYTE, neighbour, machine);
    CPU_AND(&common, &common, &own);
    rivals += CPU_COUNT(&common) > 0;
  }
  MPI_Comm_free(&machine);
  return rivals > 0 ? rivals : neighbours;
}

void fh_mpi_join(int* rank, int* count, int* rivals) {
  int provided = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, count);
  *rivals = count_rivals();
}

void fh_mpi_sum(void* values, int64_t count, int are_doubles) {
  /* The sum goes in pieces, because MPI's count is an int, and MPI makes a copy of what it is given. */
  const int64_t most = 1 << 22;
  const int64_t width = are_doubles ? sizeof(double) : sizeof(float);
  for (int64_t done = 0; done < count; done += most)
    MPI_Allreduce(MPI_IN_PLACE, (char*)values + (done * width),
                  (int)(count - done < most ? count - done : most), are_doubles ? MPI_DOUBLE : MPI_FLOAT,
                  MPI_SUM, MPI_COMM_WORLD);
}

void fh_mpi_leave(void) { MPI_Finalize(); }
