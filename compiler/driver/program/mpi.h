// fhc build --mpi
#pragma once

#include "compiler/toolchain/toolchain.h"

namespace fhc {

/// Compiles the runtime's calls to MPI against the machine's own, which $MPICC or else `mpicc` knows. So fhc
/// itself is built without any. Returns what link_program needs besides, which lasts as long as `work`.
std::vector<std::string> compile_mpi_calls(const WorkDirectory& work, std::string_view triple);

} // namespace fhc
