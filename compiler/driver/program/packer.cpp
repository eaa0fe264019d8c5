#include "compiler/driver/program/packer.h"

#include "compiler/driver/pipeline.h"
#include "compiler/toolchain/toolchain.h"
#include "runtime/support/atomic_file.h"

namespace fhc {

std::string checkpoint_path(const std::filesystem::path& weights) {
  return weights.empty() ? weights : absolute(weights);
}

void declare_packed_output(const std::filesystem::path& packed, fh::host::FileGuard& files) {
  // Only the packer can judge a file that does not record its origin, and it does so before it writes.
  files.writes(packed, FH_HOLDS_PACKED | FH_HOLDS_UNMARKED_PACKED);
}

void run_packer(const std::filesystem::path& program, const ModelOptions& options,
                const std::filesystem::path& packed) {
  std::vector<std::string> arguments = {"pack", "-o", absolute(packed)};
  if (options.overwrites) arguments.emplace_back("--overwrite");
  run(program, arguments, "packing the weights");
}

void pack_here(ModuleOp model, const ModelOptions& options, const std::filesystem::path& packed) {
  const WorkDirectory work;
  fh::io::write_file(work / "packers.o", packers_object(model, checkpoint_path(options.weights)).str());
  link_program(work / "packers.o", work / "fhc"); // it begins its messages with its name
  run_packer(work / "fhc", options, packed);
}

} // namespace fhc
