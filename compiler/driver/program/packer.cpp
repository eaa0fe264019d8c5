#include "compiler/driver/program/packer.h"

#include "compiler/driver/objects.h"
#include "compiler/ir/properties.h"

#include <llvm/IR/Module.h>

namespace fhc {

std::string checkpoint_path(const std::filesystem::path& weights) {
  return weights.empty() ? weights : absolute(weights);
}

void declare_packed_output(const std::filesystem::path& packed, fh::host::FileGuard& files) {
  // A file that does not record its origin is allowed here, because only the packer can tell whether it holds
  // trained weights. The packer checks that before it writes.
  files.writes(packed, FH_HOLDS_PACKED | FH_HOLDS_UNMARKED_PACKED);
}

std::string packing_of(ModuleOp model) {
  std::string text;
  llvm::raw_string_ostream out(text);
  const mlir::OpPrintingFlags alone = mlir::OpPrintingFlags().useLocalScope().assumeVerified();
  out << model->getAttrDictionary();
  for (Operation& op : *model.getBody())
    if (auto entry = dyn_cast<EntryOp>(op); entry ? entry.getPacker() : isa<ParameterOp>(op))
      op.print(out, alone);
  for (KernelOp kernel : kernels_of(model, [](EntryOp entry) { return entry.getPacker(); }))
    kernel->print(out, alone);
  return CacheKey("packing").add(text).text();
}

// Weights are large and may be private, so the cache holds no copy, only the identity of the file that has
// them.
void pack(Build& build, const std::string& packing, const std::filesystem::path& packed,
          function_ref<std::filesystem::path()> packer) {
  const ModelOptions& options = build.options.model;
  CacheKey key("packed");
  key.add(packing).add(checkpoint_path(options.weights)).add(absolute(packed).native());
  if (!options.weights.empty())
    for (const auto& [file, stamp] : fh::host::stamps_of(fh::io::Checkpoint::unverified(options.weights)))
      key.add_identity(file);
  if (build.cache.find(key) == Cache::Entry{identity_of(packed)})
    return build.timings.end_step("pack: up to date");

  std::vector<std::string> arguments = {"pack", "-o", absolute(packed)};
  if (options.overwrites) arguments.emplace_back("--overwrite");
  run(packer(), arguments, "packing the weights");
  if (is_regular_file(packed)) build.cache.store(key, {identity_of(packed)});
  build.timings.end_step("pack");
}

void pack_here(Build& build, ModuleOp model, const std::filesystem::path& packed) {
  const WorkDirectory work;
  pack(build, packing_of(model), packed, [&] {
    const cpu::Target here = cpu::host_baseline();
    llvm::LLVMContext context;
    const std::unique_ptr<llvm::Module> code =
        cpu::translate_packers(model, here, checkpoint_path(build.options.model.weights), context);
    const std::filesystem::path program = work / "fhc"; // A program begins its messages with its name.
    link_program(write_objects(*code, here, build.cache, work, build.timings), program);
    return program;
  });
}

} // namespace fhc
