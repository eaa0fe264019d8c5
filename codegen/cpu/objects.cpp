// Selecting instructions and registers takes most of a build, and each kernel's are its own affair.
#include "codegen/cpu/program.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <future>

namespace fhc::cpu {
namespace {

/// Fixed, so that a program's bytes do not depend on the machine that builds it.
constexpr size_t max_parts = 4;
constexpr size_t min_part_instructions = 10'000;

/// Each function goes to the part that has the fewest instructions so far.
DenseMap<const llvm::GlobalValue*, size_t> share_out(llvm::Module& module, size_t parts) {
  DenseMap<const llvm::GlobalValue*, size_t> homes;
  SmallVector<size_t> loads(parts);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    size_t* lightest = llvm::min_element(loads);
    *lightest += function.getInstructionCount();
    homes[&function] = lightest - loads.begin();
    if (!function.hasLocalLinkage()) continue;
    function.setLinkage(llvm::GlobalValue::ExternalLinkage);
    function.setVisibility(llvm::GlobalValue::HiddenVisibility);
  }
  return homes;
}

bool is_read_by_code(const llvm::User* value) {
  return llvm::any_of(value->users(), [](const llvm::User* user) {
    return isa<llvm::Instruction>(user) || (isa<llvm::ConstantExpr>(user) && is_read_by_code(user));
  });
}

/// As bitcode, which is how a module passes to another context. The first part has the tables.
llvm::SmallString<0> extract(const llvm::Module& module, size_t part,
                             const DenseMap<const llvm::GlobalValue*, size_t>& homes) {
  llvm::ValueToValueMapTy copies;
  const std::unique_ptr<llvm::Module> copy =
      llvm::CloneModule(module, copies, [&](const llvm::GlobalValue* value) {
        return homes.lookup(value) == part || (isa<llvm::GlobalVariable>(value) && is_read_by_code(value));
      });
  for (llvm::GlobalVariable& variable : llvm::make_early_inc_range(copy->globals()))
    if (variable.isDeclaration() && variable.use_empty()) variable.eraseFromParent();
  llvm::SmallString<0> bitcode;
  llvm::raw_svector_ostream out(bitcode);
  llvm::WriteBitcodeToFile(*copy, out);
  return bitcode;
}

} // namespace

std::vector<llvm::SmallString<0>> write_objects(llvm::Module& module, const Target& target) {
  const size_t parts = std::clamp<size_t>(module.getInstructionCount() / min_part_instructions, 1, max_parts);
  const DenseMap<const llvm::GlobalValue*, size_t> homes = share_out(module, parts);
  const auto translate = [&target](const llvm::SmallString<0>& bitcode) {
    llvm::LLVMContext context;
    const std::unique_ptr<llvm::Module> part =
        llvm::cantFail(llvm::parseBitcodeFile({bitcode, "model"}, context));
    llvm::SmallString<0> object;
    llvm::raw_svector_ostream out(object);
    write_machine_code(*part, target, MachineCode::object, out);
    return object;
  };
  std::vector<std::future<llvm::SmallString<0>>> pending;
  pending.reserve(parts);
  for (size_t part = 0; part < parts; ++part)
    pending.push_back(std::async(std::launch::async, translate, extract(module, part, homes)));
  std::vector<llvm::SmallString<0>> objects;
  objects.reserve(parts);
  for (auto& object : pending) objects.push_back(object.get());
  return objects;
}

} // namespace fhc::cpu
