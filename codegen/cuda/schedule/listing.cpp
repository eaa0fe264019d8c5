#include "codegen/cuda/program.h"

namespace fhc::cuda {
namespace {

/// Prints a job, for example as "32 x loop(first > second)".
void describe(const Program::BlockRange& range, llvm::raw_ostream& out) {
  const bool is_loop = isa<LoopOp>(range.job.front());
  out << range.blocks << " x " << (is_loop ? "loop(" : "");
  llvm::interleave(launches_in(range.job), out, [&](LaunchOp launch) { out << launch.getKernel(); }, " > ");
  if (range.part > 0) out << " part " << range.part + 1;
  if (is_loop) out << ')';
}

void list(mlir::Block& block, const Program& program, unsigned indent, llvm::raw_ostream& out) {
  for (const auto [number, wave] : llvm::enumerate(program.waves.at(&block))) {
    for (const Program::Launch& launch : wave.launches) {
      const Program::Function& function = program.functions[launch.function];
      out.indent(indent) << "wave " << number << ": " << function.name << ", " << function.blocks
                         << " blocks of " << function.threads << ": ";
      llvm::interleave(
          launch.ranges, out, [&](const Program::BlockRange& range) { describe(range, out); }, " | ");
      out << '\n';
    }
    for (const Job& job : llvm::make_filter_range(wave.jobs, is_loop_of_launches)) {
      auto loop = cast<LoopOp>(job.front());
      out.indent(indent) << "wave " << number << ": up to " << loop.getCount().max() << " iterations of\n";
      list(*loop.getBody(), program, indent + 2, out);
    }
  }
}

} // namespace

void list_launches(ModuleOp model, const Program& program, llvm::raw_ostream& out) {
  for (EntryOp entry : model.getOps<EntryOp>()) {
    if (entry.getPacker()) continue;
    out << "entry " << entry.getName();
    if (entry.isVariant()) out << " with " << entry.getCondition();
    out << '\n';
    list(*entry.getBody(), program, 2, out);
  }
}

} // namespace fhc::cuda
