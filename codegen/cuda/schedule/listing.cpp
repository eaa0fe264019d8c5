#include "codegen/cuda/program.h"

namespace fhc::cuda {
namespace {

/// "32 x loop(first > second)"
void describe(const Program::Share& share, llvm::raw_ostream& out) {
  const bool is_loop = isa<LoopOp>(share.job.front());
  out << share.blocks << " x " << (is_loop ? "loop(" : "");
  llvm::interleave(launches_in(share.job), out, [&](LaunchOp launch) { out << launch.getKernel(); }, " > ");
  if (share.part > 0) out << " part " << share.part + 1;
  if (is_loop) out << ')';
}

void list(mlir::Block& block, const Program& program, unsigned indent, llvm::raw_ostream& out) {
  for (const auto [number, stage] : llvm::enumerate(program.stages.at(&block))) {
    for (const Program::Launch& launch : stage.launches) {
      const Program::Function& function = program.functions[launch.function];
      out.indent(indent) << "stage " << number << ": " << function.name << ", " << function.blocks
                         << " blocks of " << function.threads << ": ";
      llvm::interleave(launch.shares, out, [&](const Program::Share& share) { describe(share, out); }, " | ");
      out << '\n';
    }
    for (const Job& job : llvm::make_filter_range(stage.jobs, is_loop_of_launches)) {
      auto loop = cast<LoopOp>(job.front());
      out.indent(indent) << "stage " << number << ": up to " << loop.getCount().max() << " turns of\n";
      list(*loop.getBody(), program, indent + 2, out);
    }
  }
}

} // namespace

void list_launches(ModuleOp model, const Program& program, llvm::raw_ostream& out) {
  for (EntryOp entry : model.getOps<EntryOp>()) {
    if (entry.getPacker()) continue;
    out << "entry " << entry.getName();
    if (entry.getOnes()) out << " with ones " << entry.getOnesAttr();
    out << '\n';
    list(*entry.getBody(), program, 2, out);
  }
}

} // namespace fhc::cuda
