#include "compiler/import/cpp/describer.h"

#include "compiler/toolchain/depfile.h"
#include "runtime/support/mapped_file.h"
#include "runtime/support/text_file.h"

namespace fhc {
namespace fs = std::filesystem;
namespace {

/// Keeps the compiler from taking the path for an option.
std::string as_operand(const fs::path& path) {
  return path.string().starts_with('-') || path.string().starts_with('@') ? "./" + path.string()
                                                                          : path.string();
}

} // namespace

Describer::Describer(const ModelOptions& options, Cache& cache) : source_(options.source) {
  const fh::io::MappedFile readable(source_);
  const auto run_compiler = [&](std::vector<std::string> arguments,
                                const std::vector<std::string>& archives) {
    llvm::append_range(arguments, dsl_options());
    for (const fs::path& folder : options.include_folders)
      arguments.push_back("-I" + ("." / folder).string());
    arguments.insert(arguments.end(), {"-x", "c++", as_operand(source_)});
    for (const std::string& archive : archives) llvm::append_values(arguments, "-x", "none", archive);
    run_cxx(arguments, host_triple());
  };
  // The preprocessor runs on every build, because a new header may hide an old one on the include path. The
  // key covers the original files as well as its output, since that output loses the columns that the line
  // table records.
  run_compiler({"-E", "-w", "-MD", "-MT", "model", "-MF", work_ / "model.d", "-o", work_ / "model.ii"}, {});
  sources_ = parse_depfile(fh::io::read_file(work_ / "model.d"));
  const auto key_now = [&] {
    CacheKey key("source");
    add_cxx(key, host_triple());
    key.add_contents(work_ / "model.ii");
    for (const fs::path& file : sources_) key.add_contents(file);
    return key;
  };

  const CacheKey key = key_now();
  if (const std::optional<Cache::Entry> found = cache.find(key)) {
    fs::permissions(work_.write("describe", found->front()), fs::perms::owner_all);
    return;
  }
  // The line table and -no-pie let driver/library/argument_order.cpp find the line of a return address.
  std::vector<std::string> arguments = dsl_.emplace(sources_, cache).options();
  llvm::append_values(arguments, "-pipe", "-g1", "-fdebug-prefix-map=" + fs::current_path().string() + "=.",
                      "-no-pie", "-o", program_);
  std::vector<std::string> archives = dsl_->archives();
  // The linker takes the importer only for a model that calls it.
  for (const char* part : {"onnx_importer", "onnx", "support", "core"})
    archives.push_back(runtime_archive(part, host_triple()));
  archives.push_back(runtime_folder(host_triple()) / "libxxhash.a");
  run_compiler(arguments, archives);
  // The key is computed again, because a file that was edited during the compilation would put the new
  // program under the old key.
  if (key_now().text() == key.text()) cache.store(key, {fh::io::read_file(program_)});
}

std::vector<std::string> Describer::arguments_for(const std::string& settings) const {
  return {work_.write("settings", settings), work_ / "model.mlir"};
}

std::string Describer::read_graph() const {
  if (!exists(work_ / "model.mlir"))
    throw std::runtime_error(source_.string() +
                             " describes no model: its main must return fh::describe(...)");
  return fh::io::read_file(work_ / "model.mlir");
}

std::string Describer::describe(const std::string& settings, bool notes_call_stacks) const {
  std::vector<std::string> arguments = arguments_for(settings);
  if (notes_call_stacks) arguments.emplace_back("--call-stacks");
  run(program_, arguments, "the program in " + source_.string(), RunLimits::of_model);
  return read_graph();
}

std::optional<std::string> Describer::try_describe(const std::string& settings) const {
  return succeeds_quietly(program_, arguments_for(settings), RunLimits::of_model)
             ? std::optional(read_graph())
             : std::nullopt;
}

} // namespace fhc
