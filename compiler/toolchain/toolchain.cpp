#include "compiler/toolchain/toolchain.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>
#include <llvm/TargetParser/Host.h>

namespace fhc {
namespace fs = std::filesystem;
namespace {

std::string processor_of(std::string_view triple) { return std::string(triple.substr(0, triple.find('-'))); }

bool is_host(std::string_view triple) { return processor_of(triple) == processor_of(host_triple()); }

std::string debian_triple(std::string_view triple) { return processor_of(triple) + "-linux-gnu"; }

struct Tool {
  std::string what;
  std::string variable;
  std::vector<std::string> names;
  std::string gnu_name; ///< The name that follows the triple in a cross compiler's name.
  std::string package;  ///< The Debian package that has the tool.
};

Tool for_triple(const Tool& tool, std::string_view triple) {
  if (is_host(triple)) return tool;
  std::string suffix = debian_triple(triple);
  llvm::replace(suffix, '_', '-');
  return {.what = tool.what + " for " + processor_of(triple),
          .variable = "FHC_" + llvm::StringRef(processor_of(triple)).upper() + "_" + tool.variable,
          .names = {debian_triple(triple) + "-" + tool.gnu_name},
          .package = tool.package + "-" + suffix};
}

/// The words of a variable. The path of a program is one word, even if it has spaces.
llvm::SmallVector<llvm::StringRef> command_in(const std::string& variable) {
  const llvm::StringRef value = std::getenv(variable.c_str());
  if (value.contains('/') && llvm::sys::fs::can_execute(value)) return {value};
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(value, words);
  return words;
}

/// The tool's program, as a path, and the further words of its variable.
std::vector<std::string> command_of(const Tool& tool) {
  const llvm::SmallVector<llvm::StringRef> words = command_in(tool.variable);
  const std::vector<std::string> candidates = words.empty() ? tool.names : std::vector{words.front().str()};
  for (const std::string& name : candidates) {
    const llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(name);
    if (!program) continue;
    std::vector<std::string> command = {*program};
    command.insert(command.end(), words.begin() + (words.empty() ? 0 : 1), words.end());
    return command;
  }
  throw std::runtime_error("cannot find " + tool.what + " '" + candidates.front() + "'; install " +
                           tool.package + ", or name one in $" + tool.variable);
}

void run_tool(const Tool& tool, const std::vector<std::string>& arguments) {
  std::vector<std::string> command = command_of(tool);
  llvm::append_range(command, arguments);
  run(command.front(), {command.begin() + 1, command.end()}, tool.what);
}

Tool cxx_for(std::string_view triple) {
  return for_triple({"the C++ compiler", "CXX", {"c++", "g++", "clang++", "clang++-22"}, "g++", "g++"},
                    triple);
}

} // namespace

std::string host_triple() { return llvm::sys::getProcessTriple(); }

fs::path installation() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

std::vector<fs::path> installed_files() {
  std::vector<fs::path> files = {fs::read_symlink("/proc/self/exe")};
  std::error_code absent;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(installation() / "lib/fhc", absent))
    if (entry.path().extension() == ".a") files.push_back(entry.path());
  return files;
}

fs::path runtime_folder(std::string_view triple) {
  return installation() / "lib/fhc" / debian_triple(triple);
}

fs::path runtime_archive(std::string_view part, std::string_view triple) {
  const fs::path archive = runtime_folder(triple) / ("libfh_" + std::string(part) + ".a");
  if (fs::exists(archive)) return archive;
  if (is_host(triple)) throw std::runtime_error("this installation of fhc lacks " + archive.string());
  throw std::runtime_error("the runtime for " + processor_of(triple) + " lacks " + archive.string() +
                           "; install the package fhc-" + processor_of(triple) +
                           ", or run `./dev cross` in fhc's checkout");
}

std::vector<std::string> runtime_dependencies(std::string_view triple) {
  return {"-L" + runtime_folder(triple).string(),
          "-lpcre2-8",
          "-lutf8proc",
          "-lzstd",
          "-llz4",
          "-lxxhash",
          "-ljpeg",
          "-lpng16",
          "-lz"};
}

void run_cc(const std::vector<std::string>& arguments, std::string_view triple) {
  run_tool(for_triple({"the C compiler", "CC", {"cc", "gcc", "clang", "clang-22"}, "gcc", "gcc"}, triple),
           arguments);
}

void run_cxx(const std::vector<std::string>& arguments, std::string_view triple) {
  run_tool(cxx_for(triple), arguments);
}

void add_cxx(CacheKey& key, std::string_view triple) {
  // Any word may be a program, as in "ccache g++".
  for (const std::string& word : command_of(cxx_for(triple))) {
    const llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(word);
    key.add_identity(program ? *program : word);
  }
  for (const char* variable : {"PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "LIBRARY_PATH", "LD_RUN_PATH"})
    key.add(std::getenv(variable));
}

bool cxx_succeeds_quietly(const std::vector<std::string>& arguments) {
  std::vector<std::string> command = command_of(cxx_for(host_triple()));
  llvm::append_range(command, arguments);
  return succeeds_quietly(command.front(), {command.begin() + 1, command.end()});
}

void link_program(std::vector<std::string> arguments, const fs::path& executable, std::string_view triple) {
  arguments.insert(arguments.end(), {"-o", executable, "-pthread", "-Wl,--gc-sections"});
  for (const char* part :
       {"main", "cli", "serve", "train", "speech", "generate", "encode", "data", "pictures", "weights",
        "quantize", "text", "diagnostics", "checkpoints", "onnx", "session", "settings", "support", "core"})
    arguments.push_back(runtime_archive(part, triple));
  llvm::append_range(arguments, runtime_dependencies(triple));
  run_cxx(arguments, triple);
}

} // namespace fhc
