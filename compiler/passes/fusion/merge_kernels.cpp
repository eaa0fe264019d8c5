// Kernel deduplication. The layers of a model differ only in their weights, which are arguments, so 24 layers
// compile as fast as one.
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

using Equivalence = mlir::OperationEquivalence;

size_t fingerprint(KernelOp kernel) {
  llvm::hash_code hash = llvm::hash_combine_range(kernel.getBody()->getArgumentTypes());
  for (Operation& op : *kernel.getBody())
    hash = llvm::hash_combine(hash, Equivalence::computeHash(&op, Equivalence::ignoreHashValue,
                                                             Equivalence::ignoreHashValue,
                                                             Equivalence::IgnoreLocations));
  return hash;
}

} // namespace

void merge_kernels(ModuleOp module) {
  std::map<size_t, SmallVector<KernelOp>> kept;
  DenseMap<mlir::StringAttr, mlir::StringAttr> kept_for;
  for (KernelOp kernel : llvm::make_early_inc_range(module.getOps<KernelOp>())) {
    SmallVector<KernelOp>& alike = kept[fingerprint(kernel)];
    auto* equal = llvm::find_if(alike, [&](KernelOp other) {
      // A single-threaded kernel is cut into fewer tasks than a team of threads needs.
      return kernel.getSingleThreaded() == other.getSingleThreaded() &&
             Equivalence::isRegionEquivalentTo(&kernel.getRegion(), &other.getRegion(),
                                               Equivalence::IgnoreLocations);
    });
    if (equal == alike.end()) {
      alike.push_back(kernel);
    } else {
      kept_for[kernel.getSymNameAttr()] = equal->getSymNameAttr();
      kernel.erase();
    }
  }
  module.walk([&](LaunchOp launch) {
    if (const mlir::StringAttr equal = kept_for.lookup(launch.getKernelAttr().getAttr()))
      launch.setKernel(equal);
  });
}

} // namespace fhc
