// The compiler as a library: from the text of a model to what a back end takes.
#pragma once

#include "codegen/cpu/program.h"
#include "codegen/cuda/target.h"
#include "compiler/ir/parse.h"

namespace fhc {

struct Target {
  cpu::Target host; ///< With a GPU, the host runs only the packers.
  std::optional<cuda::Target> gpu;
  /// Adds kernels for sm_80, for the GPUs that cannot run those of `gpu`.
  bool adds_portable_kernels = false;
  bool allows_tf32 = false; ///< matmuls and attention may round to tf32, or to the 16 bits of their weights
};

/// Finds a target by a name that --target takes.
std::optional<Target> find_target(std::string_view name);

/// The pass `differentiate`, with its warnings on `out`; throws std::runtime_error if it fails.
void derive_gradients(ModuleOp model, llvm::raw_ostream& out = llvm::errs());

struct Pass {
  StringRef name;
  std::function<void(ModuleOp)> run;
  bool applies = true; ///< It is false if the target skips this pass.
};

/// Gives the whole pipeline, in order. The passes keep a reference to `warnings`.
std::vector<Pass> passes_for(const Target& target, llvm::raw_ostream& warnings);

/// Runs the pipeline, which leaves the model ready for a back end. `after_pass` gets the name of each pass.
void lower(ModuleOp model, const Target& target, llvm::raw_ostream& warnings = llvm::errs(),
           function_ref<void(StringRef)> after_pass = nullptr);

/// The host's code and tables before LLVM has optimised them, with the PTX inside if the target has a GPU.
std::unique_ptr<llvm::Module> generate_code(ModuleOp model, const Target& target, StringRef checkpoint,
                                            llvm::LLVMContext& context);

/// Gives the result of `generate_code` after LLVM has optimised it.
std::unique_ptr<llvm::Module> compile(ModuleOp model, const Target& target, StringRef checkpoint,
                                      llvm::LLVMContext& context);

} // namespace fhc
