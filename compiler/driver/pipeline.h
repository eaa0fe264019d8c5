// The compiler as a library: from the text of a model to what a back end takes.
#pragma once

#include "codegen/cpu/program.h"
#include "codegen/cuda/target.h"
#include "compiler/ir/parse.h"

namespace fhc {

struct Target {
  cpu::Target host; ///< with a GPU, it runs only the packers
  std::optional<cuda::Target> gpu;
  bool adds_portable_kernels = false; ///< those of sm_80, for the GPUs that cannot run `gpu`'s
  bool allows_tf32 = false; ///< matmuls and attention may round to tf32, or to the 16 bits of their weights
};

/// By the names that --target takes.
std::optional<Target> find_target(std::string_view name);

/// The pass `differentiate`, with its warnings on stderr; throws std::runtime_error if it fails.
void derive_gradients(ModuleOp model);

/// Runs every pass, which leaves the model ready for `compile`.
void lower(ModuleOp model, const Target& target);

/// The host's code and tables, with the PTX inside them if the target has a GPU.
std::unique_ptr<llvm::Module> compile(ModuleOp model, const Target& target, StringRef checkpoint,
                                      llvm::LLVMContext& context);

/// An object file for this machine with just the packers of a lowered model. Linked as a program, its `pack`
/// command writes the weights for the target of `lower`, even one that cannot run here.
llvm::SmallString<0> packers_object(ModuleOp model, StringRef checkpoint);

} // namespace fhc
