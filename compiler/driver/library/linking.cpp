#include "compiler/driver/library/linking.h"

#include "compiler/driver/library/identifiers.h"
#include "compiler/toolchain/toolchain.h"
#include "runtime/support/atomic_file.h"

#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/StringSaver.h>

namespace fhc::library {
namespace {

namespace objcopy = llvm::objcopy;

void check_linking(llvm::Error error) {
  if (error) throw std::runtime_error("cannot make the library: " + llvm::toString(std::move(error)));
}

template <class T>
T linking_result(llvm::Expected<T> result) {
  check_linking(result.takeError());
  return std::move(*result);
}

std::string runtime_symbol(const std::string& name) { return runtime_prefix.str() + "_" + name; }

/// Only the text library is C++, so the model's library can be linked without a C++ compiler for its target.
void run_linker(const Link& link, const std::vector<std::string>& arguments) {
  (link.model_library.empty() ? run_cc : run_cxx)(arguments, link.triple);
}

/// Makes one object of all that the exports need, by a partial link (ld -r). COMDAT groups are dissolved.
/// Otherwise the final link could discard this object's copy of an inline function, which is local by then,
/// in favour of the application's.
void merge(const Link& link, const std::filesystem::path& object) {
  std::vector<std::string> arguments = {
      "-r", "-nostdlib", "-Wl,--gc-sections", "-Wl,--force-group-allocation", "-o", object};
  // A common symbol, such as AddressSanitizer makes, has no address once it is local, unless it gets one
  // here.
  arguments.emplace_back("-Wl,-d");
  // After a partial link by lld, the exceptions of the text library are not caught.
  if (!link.model_library.empty()) arguments.emplace_back("-fuse-ld=bfd");
  for (const std::string& name : link.exports) arguments.push_back("-Wl,-u," + runtime_symbol(name));
  llvm::append_range(arguments, link.inputs);
  run_linker(link, arguments);
}

/// Gives the library's prefix to the symbols that have the runtime's, and makes all others local.
std::string with_prefix(const Link& link, const std::filesystem::path& path) {
  auto object = linking_result(llvm::object::ObjectFile::createObjectFile(path.native()));
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver strings(memory);
  objcopy::ConfigManager config;
  config.Common.StripUnneeded = true;
  for (const llvm::object::SymbolRef symbol : object.getBinary()->symbols()) {
    const llvm::StringRef name = linking_result(symbol.getName());
    if (!name.starts_with(runtime_symbol(""))) continue;
    config.Common.SymbolsToRename[name] = strings.save(link.prefix + name.substr(runtime_prefix.size()));
    check_linking(config.Common.SymbolsToKeepGlobal.addMatcher(
        objcopy::NameOrPattern::create(name, objcopy::MatchStyle::Literal, nullptr)));
  }
  std::string result;
  llvm::raw_string_ostream out(result);
  check_linking(objcopy::executeObjcopyOnBinary(config, *object.getBinary(), out));
  return result;
}

void link_shared(const Link& link, const std::filesystem::path& object, const std::filesystem::path& output) {
  // `-z now` binds all symbols at load time, so that no call waits for the dynamic linker.
  std::vector<std::string> arguments = {"-shared",  "-s",
                                        "-pthread", "-Wl,--as-needed,--gc-sections,-z,now,-z,defs",
                                        "-Xlinker", "-soname=" + output.filename().string(),
                                        "-o",       output,
                                        object};
  if (!link.model_library.empty())
    arguments.insert(arguments.end(), {link.model_library, "-Wl,-rpath,$ORIGIN"});
  run_linker(link, arguments);
}

} // namespace

void link_library(const Link& link, const std::filesystem::path& output) {
  const std::filesystem::path object = output.string() + ".o";
  merge(link, object);
  const std::string contents = with_prefix(link, object);
  if (link.is_shared) {
    fh::io::write_file(object, contents);
    return link_shared(link, object, output);
  }
  const std::string member_name = link.prefix + ".o";
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(contents, member_name));
  check_linking(llvm::writeArchive(output.native(), member, llvm::SymtabWritingMode::NormalSymtab,
                                   llvm::object::Archive::K_GNU, /*Deterministic=*/true, /*Thin=*/false));
}

} // namespace fhc::library
