// fhc build
#include "codegen/cuda/program.h"
#include "compiler/driver/arguments.h"
#include "compiler/driver/library/library.h"
#include "compiler/driver/program/mpi.h"
#include "compiler/driver/program/packer.h"
#include "compiler/driver/program/parts.h"
#include "compiler/import/cpp/model_source.h"
#include "compiler/passes/autodiff/split_step.h"
#include "compiler/passes/instrument/top_k_head.h"
#include "compiler/passes/instrument/tracing.h"
#include "compiler/passes/instrument/warnings.h"
#include "compiler/toolchain/toolchain.h"
#include "runtime/support/atomic_file.h"

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

namespace fhc {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;

/// The stage that `--emit` asks for, as text.
llvm::SmallString<0> translate(ModuleOp model, const BuildOptions& options, const Target& target) {
  llvm::SmallString<0> result;
  llvm::raw_svector_ostream out(result);
  if (options.emit == "mlir") {
    model.print(out);
    return result;
  }
  if (target.gpu && options.emit == "ptx") return StringRef(cuda::compile(model, *target.gpu).ptx);

  llvm::LLVMContext llvm_context;
  const std::unique_ptr<llvm::Module> code =
      compile(model, target, checkpoint_path(options.model.weights), llvm_context);
  if (options.emit == "llvm")
    out << *code;
  else
    write_machine_code(*code, target.host, MachineCode::assembly, out);
  return result;
}

std::vector<std::string> write_objects(ModuleOp model, const BuildOptions& options, const Target& target,
                                       const WorkDirectory& work) {
  llvm::LLVMContext context;
  std::vector<std::string> paths;
  for (const auto& object : cpu::write_objects(
           *compile(model, target, checkpoint_path(options.model.weights), context), target.host))
    io::write_file(paths.emplace_back(work / ("model" + std::to_string(paths.size()) + ".o")), object.str());
  return paths;
}

} // namespace

void build(const BuildOptions& options) {
  const Target target = require_target(options.target, options.allows_tf32);
  if (!target.gpu && (options.emit == "ptx" || options.allows_tf32))
    throw std::runtime_error("--emit ptx and --tf32 need a GPU as the --target");
  if ((options.traces || options.uses_mpi) && (options.emit == "static" || options.emit == "shared"))
    throw std::runtime_error(std::string(options.traces ? "--trace" : "--mpi") +
                             " needs a program, not a library");
  if (options.emit == "static" || options.emit == "shared") return library::build_library(options, target);
  if (const LibraryOptions& library = options.library;
      !library.name.empty() || !library.entries.empty() || library.embeds_weights || library.has_text)
    throw std::runtime_error("--name, --entry, --embed-weights and --text need --emit static or shared");
  // The packed weights of an earlier build would outrank this one's seeded values.
  const fs::path packed = options.output.string() + ".fhw";
  const bool packs = options.emit == "exe" && (!options.model.weights.empty() || fs::exists(packed));
  fh::host::FileGuard files;
  files.writes(options.output);
  if (packs) declare_packed_output(packed, files);
  declare_inputs(options.model, files);
  // Opened first, so that a bad path is told before the work is done.
  io::AtomicFile output(options.output);
  const std::unique_ptr<mlir::MLIRContext> context = make_context();
  const mlir::OwningOpRef<ModuleOp> model = load_model(options.model, *context, files);
  if (options.traces)
    add_traced_clones(*model);
  else if (target.gpu)
    add_top_k_head(*model);
  if (options.uses_mpi) split_step(*model);
  lower(*model, target);
  warn_of_slow_paths(*model, llvm::errs());
  if (options.emit != "exe") {
    output.append(translate(*model, options, target).str());
    output.commit();
    return;
  }

  const WorkDirectory work;
  const fs::path program = work / "fhc"; // it begins its messages with its name
  std::vector<std::string> inputs = write_objects(*model, options, target, work);
  llvm::append_range(inputs, part_options(*model));
  if (options.uses_mpi) llvm::append_range(inputs, compile_mpi_calls(work, target.host.triple));
  link_program(inputs[0], program, target.host.triple, {inputs.begin() + 1, inputs.end()});
  output.append(io::MappedFile(program).bytes());
  if (packs && runs_here(target.host))
    run_packer(program, options.model, packed);
  else if (packs)
    pack_here(*model, options.model, packed);
  output.commit();
  if (fs::is_regular_file(options.output)) fs::permissions(options.output, fs::status(program).permissions());
}

} // namespace fhc
