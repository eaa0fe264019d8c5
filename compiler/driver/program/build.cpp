// fhc build
#include "codegen/cuda/program.h"
#include "compiler/driver/library/library.h"
#include "compiler/driver/objects.h"
#include "compiler/driver/program/mpi.h"
#include "compiler/driver/program/packer.h"
#include "compiler/driver/program/parts.h"
#include "compiler/import/cpp/data_settings.h"
#include "compiler/import/cpp/model_source.h"
#include "compiler/passes/autodiff/label_counts.h"
#include "compiler/passes/autodiff/split_step.h"
#include "compiler/passes/instrument/top_k_head.h"
#include "compiler/passes/instrument/tracing.h"
#include "compiler/passes/instrument/warnings.h"
#include "compiler/passes/sequences/draft_entry.h"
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

/// Hashes all that a program depends on. That includes the line numbers of the source, since a profile names
/// them.
CacheKey program_key(ModuleOp model, const Build& build) {
  std::string text;
  llvm::raw_string_ostream out(text);
  model.print(out, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
  const BuildOptions& options = build.options;
  const cpu::Target& host = build.target.host;
  CacheKey key("program");
  key.add(text)
      .add(checkpoint_path(options.model.weights))
      .add(options.target)
      .add(std::to_string(options.slots))
      .add(options.allows_tf32 ? "tf32" : "");
  key.add(host.cpu).add(host.tuning).add(host.enabled_features());
  add_cxx(key, host.triple);
  return key;
}

/// What the cache keeps of a program.
struct Linked {
  std::string contents;
  std::string warnings;
  std::string packing;
};

Linked link_model(Build& build, ModuleOp model, const WorkDirectory& work) {
  Linked linked;
  llvm::raw_string_ostream warnings(linked.warnings);
  build.lower(model, warnings);
  warn_of_slow_paths(model, warnings);
  linked.packing = packing_of(model);
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> code =
      generate_code(model, build.target, checkpoint_path(build.options.model.weights), context);
  build.timings.end_step("generate code");

  const cpu::Target& host = build.target.host;
  std::vector<std::string> inputs = write_objects(*code, host, build.cache, work, build.timings);
  llvm::append_range(inputs, part_options(model));
  if (build.options.uses_mpi) llvm::append_range(inputs, compile_mpi_calls(work, host.triple));
  link_program(inputs, work / "linked", host.triple);
  linked.contents = io::as_text(io::MappedFile(work / "linked").bytes());
  build.timings.end_step("link");
  return linked;
}

Linked find_or_link_model(Build& build, ModuleOp model, const WorkDirectory& work) {
  // The cache is bypassed where it cannot serve: the key does not cover the machine's MPI, --print-after
  // needs the passes to run, and a program for another machine needs the lowered model for its packing.
  if (build.options.uses_mpi || !build.options.printed_passes.empty() || !runs_here(build.target.host))
    return link_model(build, model, work);
  const CacheKey key = program_key(model, build);
  if (const std::optional<Cache::Entry> found = build.cache.find(key)) {
    build.timings.end_step("the program was cached");
    return {found->at(0), found->at(1), found->at(2)};
  }
  Linked linked = link_model(build, model, work);
  build.cache.store(key, {linked.contents, linked.warnings, linked.packing});
  return linked;
}

bool is_library(const BuildOptions& options) { return options.emit == "static" || options.emit == "shared"; }

void check_options(const BuildOptions& options, const Target& target) {
  if (!target.gpu && (options.emit == "ptx" || options.allows_tf32))
    throw std::runtime_error("--emit ptx and --tf32 need a GPU as the --target");
  if ((options.traces || options.uses_mpi) && is_library(options))
    throw std::runtime_error(std::string(options.traces ? "--trace" : "--mpi") +
                             " needs a program, not a library");
  const LibraryOptions& library = options.library;
  if (!is_library(options) && (!library.name.empty() || !library.entries.empty() || library.embeds_weights ||
                               library.has_text || library.keeps_optional_inputs))
    throw std::runtime_error(
        "--name, --entry, --embed-weights, --optional-inputs and --text need --emit static or shared");
}

} // namespace

void build(const BuildOptions& options) {
  Build build(options);
  const Target& target = build.target;
  check_options(options, target);
  if (is_library(options)) return library::build_library(build);
  // A program prefers its packed file to seeded values, so one that an earlier build left must be written
  // again.
  const fs::path packed = options.output.string() + ".fhw";
  const bool packs = options.emit == "exe" && (!options.model.weights.empty() || fs::exists(packed));
  fh::host::FileGuard files;
  files.writes(options.output);
  if (packs) declare_packed_output(packed, files);
  declare_inputs(options.model, files);
  // The output is opened first, so that a bad path is reported before the work is done.
  io::AtomicFile output(options.output);
  const std::unique_ptr<mlir::MLIRContext> context = make_context();
  const mlir::OwningOpRef<ModuleOp> model = load_model(options.model, *context, files);
  if (options.traces)
    add_traced_clones(*model);
  else if (target.gpu)
    add_top_k_head(*model);
  if (options.uses_mpi)
    split_step(*model);
  else if (const std::optional<DataSettings> data = data_settings(*model); data && data->accumulates)
    split_step(*model, "train.accumulate");
  if (options.emit == "exe") add_counted_evaluation(*model);
  // On a GPU a token's bits depend on its company, so guessing could change the text.
  if (options.emit == "exe" && !target.gpu && !options.traces) add_draft_entry(*model);
  build.timings.end_step("compile and run the model's source");
  if (options.emit != "exe") {
    build.lower(*model);
    warn_of_slow_paths(*model, llvm::errs());
    output.append(translate(*model, options, target).str());
    output.commit();
    return;
  }

  const WorkDirectory work;
  const Linked linked = find_or_link_model(build, *model, work);
  llvm::errs() << linked.warnings;
  // This copy runs the packing, and is named "fhc" because a program begins its messages with its name. It
  // becomes executable for all whom the umask lets read it, and the output later gets the same permissions.
  const fs::path program = work.write("fhc", linked.contents);
  const auto readers = static_cast<unsigned>(fs::status(program).permissions()) & 0444U;
  fs::permissions(program, static_cast<fs::perms>(readers >> 2U), fs::perm_options::add);
  output.append(linked.contents);
  if (packs && runs_here(target.host))
    pack(build, linked.packing, packed, [&] { return work / "fhc"; });
  else if (packs)
    pack_here(build, *model, packed);
  output.commit();
  if (fs::is_regular_file(options.output)) fs::permissions(options.output, fs::status(program).permissions());
}

} // namespace fhc
