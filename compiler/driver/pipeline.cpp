#include "compiler/driver/pipeline.h"

#include "codegen/cuda/program.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/passes.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/IR/Module.h>
#include <mlir/IR/Verifier.h>

namespace fhc {

std::optional<Target> find_target(std::string_view name) {
  std::optional<cuda::Target> gpu;
  if (name == "cuda:sm_80") gpu = cuda::Target{80};
  if (name == "cuda" || name == "cuda:sm_90") gpu = cuda::Target{90};
  const std::optional<cpu::Target> host = gpu ? cpu::host_baseline() : cpu::find_target(name);
  return host ? std::optional(Target{*host, gpu, name == "cuda"}) : std::nullopt;
}

void derive_gradients(ModuleOp model) {
  std::string error;
  llvm::StringSet<> warnings;
  const mlir::ScopedDiagnosticHandler report(model.getContext(), [&](mlir::Diagnostic& diagnostic) {
    const std::string place = source_line(diagnostic.getLocation());
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
      error = place + diagnostic.str();
    else if (warnings.insert(diagnostic.str()).second)
      llvm::errs() << place << "warning: " << diagnostic << '\n';
  });
  if (failed(differentiate(model))) throw std::runtime_error(error);
}

void lower(ModuleOp model, const Target& target) {
  if (target.gpu) mark_for_gpu(model);
  derive_checks(model);
  derive_gradients(model);
  simplify(model);
  narrow(model);
  hoist_sums(model);
  simplify(model);
  if (!target.gpu) block_samples(model);
  if (!target.gpu) apply_winograd(model, target.host.panel_width());
  pack_weights(model, target.gpu ? 1 : target.host.panel_width());
  interleave_blocks(model, target.gpu ? cuda::Target::panel_width : target.host.panel_width());
  specialise(model);
  lower_scans(model);
  split_reductions(model);
  simplify(model);
  shape_contractions(model);
  simplify(model);
  split_concats(model);
  fuse(model);
  if (target.allows_tf32) lower_precision(model);
  plan_memory(model);
  merge_kernels(model);
  if (target.gpu) plan_waves(model);
  if (failed(mlir::verify(model)))
    llvm::reportFatalInternalError("internal error in fhc: a pass broke the model");
}

std::unique_ptr<llvm::Module> compile(ModuleOp model, const Target& target, StringRef checkpoint,
                                      llvm::LLVMContext& context) {
  if (!target.gpu) return cpu::compile(model, target.host, checkpoint, context);
  SmallVector<cuda::Target> sets(target.adds_portable_kernels ? 2 : 1, *target.gpu);
  if (target.adds_portable_kernels) sets.back().compute_capability = 80;
  const std::vector<cuda::Program> programs = cuda::compile(model, sets);
  const DeviceTables tables = cuda::tables_of(programs);
  return cpu::compile(model, target.host, checkpoint, context, &tables);
}

llvm::SmallString<0> packers_object(ModuleOp model, StringRef checkpoint) {
  const cpu::Target here = cpu::host_baseline();
  llvm::LLVMContext context;
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  cpu::write_machine_code(*cpu::compile_packers(model, here, checkpoint, context), here, MachineCode::object,
                          out);
  return object;
}

} // namespace fhc
