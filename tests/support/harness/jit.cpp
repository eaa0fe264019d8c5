#include "tests/support/harness/jit.h"

#include "compiler/driver/pipeline.h"
#include "compiler/tools/check/jit.h"
#include "runtime/core/device_model.h"
#include "runtime/support/atomic_file.h"
#include "tests/support/harness/arena_zones.h"
#include "tests/support/harness/foreign.h"
#include "tests/support/harness/qemu.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SmallVectorMemoryBuffer.h>
#include <llvm/Support/xxhash.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace fh::test {
namespace {

namespace cpu = fhc::cpu;
using llvm::StringRef;

fhc::Target target_named(StringRef name) {
  if (name.consume_back("+tf32")) {
    fhc::Target target = target_named(name);
    target.allows_tf32 = target.gpu.has_value();
    return target;
  }
  if (const std::optional<fhc::Target> target = fhc::find_target(name)) return *target;
  throw std::runtime_error("unknown target " + name.str());
}

/// Compiles for the target, but lays out the weights as for `layout`.
std::unique_ptr<llvm::Module> compile(const std::string& text, const fhc::Target& layout,
                                      const fhc::Target& target, llvm::LLVMContext& llvm_context) {
  const std::unique_ptr<mlir::MLIRContext> context = fhc::make_context();
  const mlir::OwningOpRef<mlir::ModuleOp> model = fhc::parse_model(text, *context);
  fhc::lower(*model, layout);
  if (!target.gpu && std::getenv("FHC_GUARD_ARENA") != nullptr) add_arena_zones(*model);
  return fhc::compile(*model, target, "", llvm_context);
}

/// The very bytes that fhc would hand to the linker.
std::unique_ptr<llvm::MemoryBuffer> object_file(llvm::Module& code, const cpu::Target& target) {
  require(!llvm::verifyModule(code, &llvm::errs()), "the LLVM module is broken");
  llvm::SmallVector<char> bytes;
  llvm::raw_svector_ostream out(bytes);
  cpu::write_machine_code(code, target, fhc::MachineCode::object, out);
  return std::make_unique<llvm::SmallVectorMemoryBuffer>(std::move(bytes), false);
}

std::shared_ptr<const fh_model> load(llvm::Module& code, const cpu::Target& target) {
  require(!llvm::verifyModule(code, &llvm::errs()), "the LLVM module is broken");
  return fhc::load_code(code, target);
}

/// `emulator` names the instruction set that emulates the target. If it is empty, only a target that this
/// machine cannot run is emulated, with the best set that it has.
std::shared_ptr<const fh_model> load_here(const std::string& text, const fhc::Target& layout,
                                          fhc::Target target, StringRef emulator) {
  const bool is_foreign = !emulator.empty() || !cpu::runs_here(target.host);
  const cpu::Target here = target_named(emulator.empty() ? "native" : emulator).host;
  if (is_foreign) {
    require(target.host.triple == here.triple, target.host.name,
            " needs a processor for qemu: TARGET@PROCESSOR");
    target.host.cpu = here.cpu;
    target.host.features = here.features;
  }
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> code = compile(text, layout, target, context);
  if (is_foreign) emulate_intrinsics(*code, here.vector_bytes);
  return load(*code, target.host);
}

std::shared_ptr<const fh_model> load_under_qemu(const std::string& text, const fhc::Target& target,
                                                const std::string& processor) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> code = compile(text, target, target, context);
  const std::unique_ptr<llvm::Module> tables = llvm::CloneModule(*code);
  const auto qemu =
      std::make_shared<Qemu>(object_file(*code, target.host)->getBuffer(), target.host, processor);
  qemu->replace_code(*tables);
  return {qemu, qemu->adopt(load(*tables, cpu::host_baseline()))};
}

std::vector<std::string> between_commas(StringRef list) {
  const auto names = llvm::split(list, ',');
  return {names.begin(), names.end()};
}

} // namespace

std::vector<std::string> all_targets() {
  if (const char* chosen = std::getenv("FHC_TARGET")) return between_commas(chosen);
  return {"x86-64-v1", "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4", "x86-64-v4+vnni"};
}

std::vector<std::string> runnable_targets() {
  if (const char* chosen = std::getenv("FHC_TARGET")) return between_commas(chosen);
  static const std::vector<std::string> names = [] {
    std::vector<std::string> runnable;
    for (const char* name : {"x86-64-v1", "x86-64-v3", "x86-64-v4"})
      if (cpu::runs_here(target_named(name).host))
        runnable.emplace_back(name);
      else
        llvm::outs() << "SKIPPED: this CPU cannot run " << name << ", so its cases take other targets\n";
    llvm::outs().flush();
    return runnable;
  }();
  require(!names.empty(), "this machine can run no target");
  return names;
}

std::string target_for(const std::string& name, const std::vector<std::string>& targets, size_t offset) {
  return targets[((llvm::xxh3_64bits(name) >> 1) + offset) % targets.size()];
}

std::shared_ptr<const fh_model> compile_and_load(const std::string& text, const std::string& target) {
  if (const auto [name, processor] = StringRef(target).split('@'); !processor.empty())
    return load_under_qemu(text, target_named(name), processor.str());
  const auto [emulated, emulator] = StringRef(target).split(" on ");
  const auto [whole, part] = emulated.split('/');
  std::shared_ptr<const fh_model> model =
      load_here(text, target_named(whole), target_named(part.empty() ? whole : part), emulator);
  if (const char* folder = std::getenv("FHC_PTX_FOLDER"); folder != nullptr && model->device != nullptr) {
    const std::string_view ptx = model->device->ptx;
    std::filesystem::create_directories(folder);
    io::write_file(
        std::filesystem::path(folder) / (std::to_string(std::hash<std::string_view>()(ptx)) + ".ptx"), ptx);
  }
  return model;
}

} // namespace fh::test
