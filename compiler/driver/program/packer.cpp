#include "compiler/driver/program/packer.h"

#include "compiler/driver/pipeline.h"
#include "compiler/driver/toolchain.h"
#include "runtime/io/atomic_file.h"

namespace fhc {

std::string checkpoint_path(const std::filesystem::path& weights) {
  return weights.empty() ? weights : absolute(weights);
}

void pack_here(ModuleOp model, const std::filesystem::path& weights, const std::filesystem::path& packed) {
  const WorkDirectory work;
  fh::io::write_file(work / "packers.o", packers_object(model, checkpoint_path(weights)).str());
  link_program(work / "packers.o", work / "fhc"); // it begins its messages with its name
  run(work / "fhc", {"pack", "-o", absolute(packed)}, "packing the weights");
}

} // namespace fhc
