// Separate compilation of kernels. LLVM takes most of a build's time, and no kernel is inlined or depends on
// another. So each becomes a module of its own, which any thread can compile and the cache can remember.
// What remains, the entries and the tables, is one more module. That one changes with almost any edit, and
// may hold embedded weights, so it is not cached.
#include "compiler/driver/objects.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/ThreadPool.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

namespace fhc {
namespace {

/// An LLVM context is not thread-safe, so a module passes to another thread as bitcode.
std::string bitcode_of(const llvm::Module& module) {
  std::string bitcode;
  llvm::raw_string_ostream out(bitcode);
  llvm::WriteBitcodeToFile(module, out);
  return bitcode;
}

/// Gives a module its own declaration of each function, and its own copy of each constant, that it refers to.
class Importer final : public llvm::ValueMaterializer {
public:
  explicit Importer(llvm::Module& into) : into_(into) {}

  llvm::Value* materialize(llvm::Value* value) override {
    if (auto* function = dyn_cast<llvm::Function>(value))
      return into_
          .getOrInsertFunction(function->getName(), function->getFunctionType(), function->getAttributes())
          .getCallee();
    auto* constant = dyn_cast<llvm::GlobalVariable>(value);
    if (constant == nullptr) return nullptr;
    auto* copy = new llvm::GlobalVariable(into_, constant->getValueType(), true,
                                          llvm::GlobalValue::PrivateLinkage, constant->getInitializer());
    copy->copyAttributesFrom(constant);
    return copy;
  }

private:
  llvm::Module& into_;
};

struct Unit {
  std::string bitcode;
  std::string symbol; ///< The name that the kernel's function will have.
  std::string object = {};
  bool was_cached = true;
};

/// Moves the kernel's body into a module of its own, and leaves a declaration. The symbol comes from the
/// code, so that an edit which only renumbers a kernel does not compile it again.
Unit split_off(llvm::Function& kernel) {
  llvm::Module module("kernel", kernel.getContext());
  module.setTargetTriple(kernel.getParent()->getTargetTriple());
  module.setDataLayout(kernel.getDataLayout());
  llvm::Function* moved =
      llvm::Function::Create(kernel.getFunctionType(), llvm::GlobalValue::ExternalLinkage, "kernel", module);
  moved->setAttributes(kernel.getAttributes());
  moved->setVisibility(llvm::GlobalValue::HiddenVisibility);
  moved->splice(moved->end(), &kernel);
  for (auto [old, own] : llvm::zip(kernel.args(), moved->args())) old.replaceAllUsesWith(&own);
  llvm::ValueToValueMapTy imported;
  Importer importer(module);
  llvm::RemapFunction(*moved, imported, llvm::RF_IgnoreMissingLocals, nullptr, &importer);

  Unit unit{bitcode_of(module), kernel.getName().rtrim("0123456789").rtrim('_').str()};
  unit.symbol += "." + llvm::toHex(llvm::BLAKE3::hash<12>(llvm::arrayRefFromStringRef(unit.bitcode)), true);
  kernel.setLinkage(llvm::GlobalValue::ExternalLinkage);
  kernel.setVisibility(llvm::GlobalValue::HiddenVisibility);
  return unit;
}

std::string object_of(llvm::Module& module, llvm::TargetMachine& machine) {
  optimise(module, machine);
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  write_code(module, machine, MachineCode::object, out);
  return object.str().str();
}

void find_or_compile(Unit& unit, llvm::TargetMachine& machine, Cache& cache) {
  CacheKey key("object");
  key.add(unit.bitcode).add(unit.symbol).add(machine.getTargetCPU()).add(machine.getTargetFeatureString());
  const auto compile_now = [&] {
    unit.was_cached = false;
    llvm::LLVMContext context;
    const std::unique_ptr<llvm::Module> module =
        llvm::cantFail(llvm::parseBitcodeFile({unit.bitcode, "kernel"}, context));
    module->getFunction("kernel")->setName(unit.symbol);
    return Cache::Entry{object_of(*module, machine)};
  };
  unit.object = cache.get(key, compile_now).front();
}

} // namespace

std::vector<std::string> write_objects(llvm::Module& code, const cpu::Target& target, Cache& cache,
                                       const WorkDirectory& work, Timings& timings) {
  std::vector<Unit> units;
  for (llvm::Function& function : llvm::make_early_inc_range(code)) {
    if (!function.getName().starts_with("kernel.") || function.isDeclaration()) continue;
    Unit unit = split_off(function);
    if (llvm::Function* equal = code.getFunction(unit.symbol)) {
      function.replaceAllUsesWith(equal);
      function.eraseFromParent();
    } else {
      function.setName(unit.symbol);
      units.push_back(std::move(unit));
    }
  }
  timings.end_step("split off " + llvm::Twine(units.size()) + " kernels");

  // The largest kernels are compiled first, so that no thread is still busy with one when the others have
  // finished.
  llvm::sort(units, [](const Unit& a, const Unit& b) {
    return std::pair(a.bitcode.size(), StringRef(a.symbol)) >
           std::pair(b.bitcode.size(), StringRef(b.symbol));
  });
  std::string rest;
  std::atomic<size_t> next = 0;
  llvm::DefaultThreadPool pool;
  for (unsigned worker = 0; worker < pool.getMaxConcurrency(); ++worker)
    pool.async([&, worker] {
      // Setting a machine up takes as long as compiling a small kernel, so each worker keeps one.
      const std::unique_ptr<llvm::TargetMachine> machine = cpu::machine_of(target);
      if (worker == 0) rest = object_of(code, *machine);
      for (size_t i = next++; i < units.size(); i = next++) find_or_compile(units[i], *machine, cache);
    });
  pool.wait();

  std::vector<std::string> paths = {work.write("model.o", rest)};
  for (const Unit& unit : units)
    paths.push_back(work.write(std::to_string(paths.size()) + ".o", unit.object));
  timings.end_step("optimise and compile; " +
                   llvm::Twine(llvm::count_if(units, std::mem_fn(&Unit::was_cached))) +
                   " kernels were cached");
  return paths;
}

} // namespace fhc
