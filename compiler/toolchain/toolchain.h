// Finds and runs the machine's compilers, and finds the runtime's archives that they link.
#pragma once

#include "compiler/toolchain/cache.h"
#include "compiler/toolchain/process.h"
#include "compiler/toolchain/work_directory.h"

#include <filesystem>
#include <string>
#include <vector>

namespace fhc {

/// Runs this machine's C++ compiler with its output discarded, and tells whether it succeeded.
bool cxx_succeeds_quietly(const std::vector<std::string>& arguments);

/// Gives this machine's triple. The functions below take LLVM's or Debian's spelling, since they look only at
/// the processor.
std::string host_triple();

/// The folder that holds bin, include, lib and share.
std::filesystem::path installation();

/// fhc itself and the archives that it links, for every processor.
std::vector<std::filesystem::path> installed_files();

/// Where the runtime's archives for a triple are.
std::filesystem::path runtime_folder(std::string_view triple);

/// libfh_PART.a of that folder. If it is not there, the error says how to get it.
std::filesystem::path runtime_archive(std::string_view part, std::string_view triple);

/// The linker's options for the libraries that the runtime uses outside its core.
std::vector<std::string> runtime_dependencies(std::string_view triple);

/// The C and the C++ compiler: $CC and $CXX for this machine, and for another $FHC_AARCH64_CC and
/// $FHC_AARCH64_CXX, or else aarch64-linux-gnu-gcc and -g++. A variable may be several words: "ccache g++".
void run_cc(const std::vector<std::string>& arguments, std::string_view triple);
void run_cxx(const std::vector<std::string>& arguments, std::string_view triple);

/// Makes the key depend on which C++ compiler `run_cxx` would run.
void add_cxx(CacheKey& key, std::string_view triple);

/// Links generated code with the runtime. The `arguments`, which have its objects, come before the archives.
void link_program(std::vector<std::string> arguments, const std::filesystem::path& executable,
                  std::string_view triple = host_triple());

} // namespace fhc
