// fhc build --mpi
#pragma once

#include "compiler/toolchain/toolchain.h"

namespace fhc {

/// Compiles the runtime's calls to MPI against this machine's MPI, with $MPICC or else `mpicc`, so that fhc
/// itself needs no MPI. It returns the further arguments for link_program, which are valid as long as `work`
/// is.
std::vector<std::string> compile_mpi_calls(const WorkDirectory& work, std::string_view triple);

} // namespace fhc
