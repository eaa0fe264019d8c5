#include "compiler/driver/program/mpi.h"

#include "runtime/support/text_file.h"

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/StringSaver.h>

namespace fhc {

std::vector<std::string> compile_mpi_calls(const WorkDirectory& work, std::string_view triple) {
  if (runtime_folder(triple) != runtime_folder(host_triple()))
    throw std::runtime_error("--mpi links this machine's MPI, so it cannot build for another processor");
  const char* chosen = std::getenv("MPICC");
  const std::string name = chosen != nullptr && *chosen != '\0' ? chosen : "mpicc";
  const llvm::ErrorOr<std::string> mpicc = llvm::sys::findProgramByName(name);
  const std::string options = work / "mpi-options", object = work / "mpi_calls.o";
  if (!mpicc || llvm::sys::ExecuteAndWait(*mpicc, {*mpicc, "--showme:link"}, std::nullopt,
                                          {std::nullopt, llvm::StringRef(options), std::nullopt}) != 0)
    throw std::runtime_error("--mpi needs Open MPI's compiler, and '" + name +
                             "' is missing or another; install libopenmpi-dev, or name it in $MPICC");
  run(*mpicc,
      {"-O2", "-D_GNU_SOURCE", "-fPIC", "-c", runtime_folder(host_triple()) / "mpi_calls.c", "-o", object},
      name);

  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  llvm::SmallVector<const char*> words{object.c_str()};
  llvm::cl::TokenizeGNUCommandLine(fh::io::read_file(options), saver, words);
  return {words.begin(), words.end()};
}

} // namespace fhc
