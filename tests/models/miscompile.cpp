// Linked into a copy of fhc in the place of `compile`, this plants a fault in the back end. A kernel that
// holds a sigmoid and stores just one result gets the code for tanh. Tracing stores more, and so hides the
// fault.
#include "compiler/driver/pipeline.h"

#include <llvm/IR/Module.h>

namespace fhc {

using Compile = decltype(compile);
Compile real_compile asm("__real_" FHC_COMPILE_SYMBOL);
// NOLINTNEXTLINE(misc-use-internal-linkage): the linker calls it
Compile faulty_compile asm("__wrap_" FHC_COMPILE_SYMBOL);

std::unique_ptr<llvm::Module> faulty_compile(ModuleOp model, const Target& target, StringRef checkpoint,
                                             llvm::LLVMContext& context) {
  mlir::OwningOpRef<ModuleOp> altered = model.clone();
  for (KernelOp kernel : altered->getOps<KernelOp>())
    for (MapOp op : kernel.getOps<MapOp>())
      if (op.getFunction() == Function::sigmoid && kernel.getYielded().size() == 1)
        op.setFunction(Function::tanh);
  return real_compile(*altered, target, checkpoint, context);
}

} // namespace fhc
