// fhc build
#include "codegen/cuda/program.h"
#include "compiler/driver/library/library.h"
#include "compiler/driver/model_source.h"
#include "compiler/driver/mpi.h"
#include "compiler/driver/pipeline.h"
#include "compiler/driver/shortlist.h"
#include "compiler/driver/toolchain.h"
#include "compiler/driver/tracing.h"
#include "compiler/passes/split_step.h"
#include "runtime/io/atomic_file.h"

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

namespace fhc {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;

std::string checkpoint_of(const BuildOptions& options) {
  return options.model.weights.empty() ? fs::path() : fs::absolute(options.model.weights);
}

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
  const std::unique_ptr<llvm::Module> code = compile(model, target, checkpoint_of(options), llvm_context);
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
  for (const auto& object :
       cpu::write_objects(*compile(model, target, checkpoint_of(options), context), target.host))
    io::write_file(paths.emplace_back(work / ("model" + std::to_string(paths.size()) + ".o")), object.str());
  return paths;
}

} // namespace

void refuse_to_overwrite(const std::vector<fs::path>& inputs, const fs::path& output) {
  std::error_code absent;
  for (const fs::path& input : inputs)
    if (fs::equivalent(input, output, absent))
      throw std::runtime_error("the output " + output.string() + " is also an input; choose another name");
}

void build(const BuildOptions& options) {
  std::optional<Target> target = find_target(options.target);
  if (!target) throw std::runtime_error("unknown target '" + options.target + "'");
  if (target->gpu)
    target->gpu->allows_tf32 = options.allows_tf32;
  else if (options.emit == "ptx" || options.allows_tf32)
    throw std::runtime_error("--emit ptx and --tf32 need a GPU as the --target");
  if ((options.traces || options.uses_mpi) && (options.emit == "static" || options.emit == "shared"))
    throw std::runtime_error(std::string(options.traces ? "--trace" : "--mpi") +
                             " needs a program, not a library");
  if (options.emit == "static" || options.emit == "shared") return library::build_library(options, *target);
  if (const LibraryOptions& library = options.library;
      !library.name.empty() || !library.entries.empty() || library.embeds_weights || library.has_text)
    throw std::runtime_error("--name, --entry, --embed-weights and --text need --emit static or shared");
  refuse_to_overwrite({options.model.source, options.model.weights, options.model.config}, options.output);
  // Opened first, so that a bad path is told before the work is done.
  io::AtomicFile output(options.output);
  const std::unique_ptr<mlir::MLIRContext> context = make_context();
  const mlir::OwningOpRef<ModuleOp> model = load_model(options.model, *context);
  if (options.traces)
    add_twins(*model);
  else if (target->gpu)
    add_shortlist(*model);
  if (options.uses_mpi) split_step(*model);
  lower(*model, *target);
  if (options.emit != "exe") {
    output.append(translate(*model, options, *target).str());
    output.commit();
    return;
  }

  const WorkDirectory work;
  const fs::path program = work / "fhc"; // it begins its messages with its name
  std::vector<std::string> inputs = write_objects(*model, options, *target, work);
  if (options.uses_mpi) llvm::append_range(inputs, compile_mpi_calls(work, target->host.triple));
  link_program(inputs[0], program, target->host.triple, {inputs.begin() + 1, inputs.end()});
  output.append(io::MappedFile(program).bytes());
  // The packed weights of an earlier build would outrank this one's seeded values.
  const fs::path packed = fs::absolute(options.output).string() + ".fhw";
  if (!options.model.weights.empty() || fs::exists(packed)) {
    if (!runs_here(target->host)) {
      io::write_file(work / "packers.o", packers_object(*model, checkpoint_of(options)).str());
      link_program(work / "packers.o", program);
    }
    run(program, {"pack", "-o", packed}, "packing the weights");
  }
  output.commit();
  if (fs::is_regular_file(options.output)) fs::permissions(options.output, fs::status(program).permissions());
}

} // namespace fhc
