#include "compiler/driver/pipeline.h"

#include "codegen/cuda/program.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/passes.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/IR/Verifier.h>

namespace fhc {

std::optional<Target> find_target(std::string_view name) {
  std::optional<cuda::Target> gpu;
  if (name == "cuda:sm_80") gpu = cuda::Target{80};
  if (name == "cuda" || name == "cuda:sm_90") gpu = cuda::Target{90};
  const std::optional<cpu::Target> host = gpu ? cpu::host_baseline() : cpu::find_target(name);
  return host ? std::optional(Target{*host, gpu, name == "cuda"}) : std::nullopt;
}

void derive_gradients(ModuleOp model, llvm::raw_ostream& out) {
  std::string error;
  llvm::StringSet<> warnings;
  const mlir::ScopedDiagnosticHandler report(model.getContext(), [&](mlir::Diagnostic& diagnostic) {
    const std::string place = source_line(diagnostic.getLocation());
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
      error = place + diagnostic.str();
    else if (warnings.insert(diagnostic.str()).second)
      out << place << "warning: " << diagnostic << '\n';
  });
  if (failed(differentiate(model))) throw std::runtime_error(error);
}

std::vector<Pass> passes_for(const Target& target, llvm::raw_ostream& warnings) {
  const bool is_for_gpu = target.gpu.has_value();
  const int64_t width = target.host.panel_width();
  const int64_t float_width = is_for_gpu ? 1 : width;
  return {
      {"derive-checks", derive_checks},
      {"raise-attention", raise_attention},
      {"reduce-strength", reduce_strength},
      {"differentiate", [&](ModuleOp model) { derive_gradients(model, warnings); }},
      {"simplify", simplify},
      {"narrow", narrow},
      {"hoist-sums", hoist_sums},
      {"simplify", simplify},
      {"block-samples", block_samples, !is_for_gpu},
      {"block-logits", block_logits},
      {"mix-precision", mix_precision},
      {"simplify", simplify},
      {"winograd", [=](ModuleOp model) { apply_winograd(model, width); }, !is_for_gpu},
      {"pack-weights", [=](ModuleOp model) { pack_weights(model, float_width); }},
      {"interleave-blocks",
       [=](ModuleOp model) { interleave_blocks(model, is_for_gpu ? cuda::Target::panel_width : width); }},
      {"fold-weights", [=](ModuleOp model) { fold_weights(model, float_width); }},
      {"pack-in-call", [=](ModuleOp model) { pack_in_call(model, float_width); }},
      {"mark-sequences", mark_sequences},
      {"batch-sequences", batch_sequences},
      {"specialise", specialise},
      {"tile-scans", tile_scans, !is_for_gpu},
      {"lower-scans", lower_scans},
      {"split-reductions", split_reductions},
      {"simplify", simplify},
      {"shape-contractions", shape_contractions},
      {"simplify", simplify},
      {"split-concats", split_concats},
      {"fuse", fuse},
      {"lower-precision", lower_precision, target.allows_tf32},
      {"plan-memory", plan_memory},
      {"merge-kernels", merge_kernels},
      {"plan-waves", plan_waves, is_for_gpu},
  };
}

void lower(ModuleOp model, const Target& target, llvm::raw_ostream& warnings,
           function_ref<void(StringRef)> after_pass) {
  if (target.gpu) {
    model.walk([](ContractOp op) {
      if (has_row_scales(op)) throw std::runtime_error("--row-scales needs a CPU as the target");
    });
    mark_for_gpu(model);
  }
  for (const Pass& pass : passes_for(target, warnings)) {
    if (!pass.applies) continue;
    pass.run(model);
    if (after_pass) after_pass(pass.name);
  }
  if (failed(mlir::verify(model)))
    llvm::reportFatalInternalError("internal error in fhc: a pass broke the model");
}

std::unique_ptr<llvm::Module> generate_code(ModuleOp model, const Target& target, StringRef checkpoint,
                                            llvm::LLVMContext& context) {
  if (!target.gpu) return cpu::translate(model, target.host, checkpoint, context);
  SmallVector<cuda::Target> sets(target.adds_portable_kernels ? 2 : 1, *target.gpu);
  if (target.adds_portable_kernels) sets.back().compute_capability = 80;
  const std::vector<cuda::Program> programs = cuda::compile(model, sets);
  const DeviceTables tables = cuda::tables_of(programs);
  return cpu::translate(model, target.host, checkpoint, context, &tables);
}

std::unique_ptr<llvm::Module> compile(ModuleOp model, const Target& target, StringRef checkpoint,
                                      llvm::LLVMContext& context) {
  std::unique_ptr<llvm::Module> code = generate_code(model, target, checkpoint, context);
  optimise(*code, *cpu::machine_of(target.host));
  return code;
}

} // namespace fhc
