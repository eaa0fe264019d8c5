#include "codegen/cpu/launch_table.h"

#include "compiler/analysis/work.h"
#include "compiler/ir/backward_marks.h"
#include "compiler/ir/source_lines.h"
#include "runtime/core/launches.h"

namespace fhc::cpu {
namespace {

/// A section of their own keeps LLVM from merging these constants with the model's.
constexpr StringRef launch_section = ".data.rel.ro.fh_launches";

class LaunchTable : TableWriter {
public:
  LaunchTable(llvm::Module& module, ModuleOp model, const Program& program)
      : TableWriter(module, program.sizes), symbols_(model) {}

  void define(ArrayRef<LaunchOp> launches) {
    const size_t earlier_globals = module_.global_size();
    const auto sites = llvm::map_to_vector(launches, [&](LaunchOp launch) { return describe(launch); });
    llvm::GlobalVariable* root = global(record<fh_launch_table>({count(sites), array(sites)}));
    root->setName("fh_compiled_launches");
    root->setLinkage(llvm::GlobalValue::ExternalLinkage);
    for (llvm::GlobalVariable& variable : llvm::drop_begin(module_.globals(), earlier_globals)) {
      variable.setSection(launch_section);
      // Constant strings would otherwise make a second section of this name, with other permissions.
      variable.setConstant(false);
    }
  }

private:
  Constant* describe(LaunchOp launch) {
    Constant*& kernel = kernels_[launch.getKernel()];
    if (kernel == nullptr) kernel = global(describe(symbols_.lookup<KernelOp>(launch.getKernel())));
    const std::string backward = describe_backward(launch.getLoc());
    const std::string spelling =
        abbreviate(lines_of(launch.getLoc())) + (backward.empty() ? "" : "; " + backward);
    Constant*& lines = lines_[spelling];
    if (lines == nullptr) lines = text(spelling);
    return record<fh_launch_site>({kernel, lines});
  }

  Constant* describe(KernelOp kernel) {
    const Work work = work_of(kernel);
    return record<fh_kernel_work>({text(label_of(kernel)), describe(work.float_operations),
                                   describe(work.int8_operations), describe(work.bytes)});
  }

  Constant* describe(const Amount& amount) {
    const auto parts = llvm::map_to_vector(amount.parts, [&](const Amount::Part& part) {
      const auto bounds = llvm::map_to_vector(part.bounds, [&](const Dim& bound) { return extent(bound); });
      Constant* weight = llvm::ConstantFP::get(llvm::Type::getDoubleTy(module_.getContext()), part.weight);
      return record<fh_amount_part>({weight, count(bounds), array(bounds)});
    });
    return record<fh_amount>({count(parts), array(parts)});
  }

  mlir::SymbolTable symbols_;
  llvm::StringMap<Constant*> kernels_;
  llvm::StringMap<Constant*> lines_;
};

} // namespace

void add_launch_table(llvm::Module& module, ModuleOp model, const Program& program) {
  LaunchTable(module, model, program).define(program.launches);
}

} // namespace fhc::cpu
