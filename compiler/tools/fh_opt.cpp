// Runs single passes on the fh dialect, for their tests and for looking at what they do.
#include "codegen/cuda/program.h"
#include "compiler/driver/pipeline.h"
#include "compiler/passes/passes.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

namespace fhc {
namespace {

class NamedPass : public mlir::PassWrapper<NamedPass, mlir::OperationPass<ModuleOp>> {
public:
  NamedPass(StringRef flag, std::function<void(ModuleOp)> run) : flag_(flag), run_(std::move(run)) {}

  StringRef getArgument() const override { return flag_; }
  StringRef getDescription() const override { return "see compiler/passes/passes.h"; }

protected:
  void runOnOperation() override { run_(getOperation()); }

private:
  StringRef flag_;
  std::function<void(ModuleOp)> run_;
};

void offer(StringRef flag, const std::function<void(ModuleOp)>& run) {
  mlir::registerPass([=] { return std::make_unique<NamedPass>(flag, run); });
}

} // namespace
} // namespace fhc

int main(int argc, char** argv) {
  using namespace fhc;
  llvm::cl::opt<std::string> target_name("target", llvm::cl::desc("As for fhc build"),
                                         llvm::cl::init("x86-64-v3"));
  llvm::cl::opt<bool> allows_tf32("tf32", llvm::cl::desc("As for fhc build"));
  const auto target = [&] {
    std::optional<Target> found = find_target(target_name);
    if (!found) llvm::reportFatalUsageError("unknown target");
    found->allows_tf32 = found->gpu && allows_tf32;
    return *found;
  };
  // The pipeline's own passes are looked up as they run, since the target is known only once flags are
  // parsed.
  std::map<std::string, StringRef> names;
  for (const fhc::Pass& pass : passes_for(target(), llvm::errs()))
    if (pass.name != "differentiate") names.try_emplace("fh-" + pass.name.str(), pass.name);
  for (const auto& [flag, name] : names)
    offer(flag, [&](ModuleOp model) {
      const std::vector<fhc::Pass> passes = passes_for(target(), llvm::errs());
      std::ranges::find(passes, name, &fhc::Pass::name)->run(model);
    });
  // The result is ignored, because a failure emits a diagnostic, which --verify-diagnostics checks.
  offer("fh-differentiate", [](ModuleOp model) { (void)differentiate(model); });
  offer("fh-decompose-attention", decompose_attention);
  offer("fh-lower", [&](ModuleOp model) { lower(model, target()); });
  offer("fh-list-launches", [&](ModuleOp model) {
    if (!target().gpu) llvm::reportFatalUsageError("--fh-list-launches needs a GPU as the --target");
    cuda::list_launches(model, cuda::plan_launches(model, target().gpu.value_or(cuda::Target())),
                        llvm::outs());
  });

  mlir::DialectRegistry registry;
  registry.insert<FhDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "The passes of fhc\n", registry));
}
