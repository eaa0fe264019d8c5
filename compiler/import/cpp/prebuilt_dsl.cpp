#include "compiler/import/cpp/prebuilt_dsl.h"

#include "runtime/support/text_file.h"

#include <llvm/ADT/StringExtras.h>

namespace fhc {
namespace fs = std::filesystem;
namespace {

/// The header takes about 90 MB, which must not push all else out of the cache.
constexpr uint64_t least_cache_for_header = 256 << 20;

fs::path dsl_folder() { return installation() / "include"; }

/// Gives source text that marks each of the DSL's headers as an interface, and defines FH_PREBUILT if it
/// does. dsl/CMakeLists.txt writes the record: the major version of GCC, and then every header.
std::optional<std::string> interface_pragmas(const fs::path& record) {
  if (!exists(record)) return std::nullopt;
  std::vector<std::string> headers;
  for (const fs::path& file : fs::recursive_directory_iterator(dsl_folder() / "fh"))
    if (file.extension() == ".h") headers.push_back(file);
  llvm::sort(headers);

  const std::string recorded = fh::io::read_file(record);
  auto [version, contents] = llvm::StringRef(recorded).split('\n');
  std::string text;
  llvm::raw_string_ostream out(text);
  out << "#include <cstddef>\n#if __GNUC__ == " << version
      << " && !__clang__ && _GLIBCXX_USE_CXX11_ABI\n#define FH_PREBUILT\n";
  for (const std::string& header : headers) {
    if (!contents.consume_front(fh::io::read_file(header))) return std::nullopt;
    // The pragma holds for the file that it stands in, which GCC knows by its name.
    out << "#line 1 \"";
    out.write_escaped(header) << "\"\n#pragma interface\n";
  }
  return text + "#endif\n";
}

/// Gives nothing if the compiler is not the one that built the archive.
std::string precompiled_header(const std::string& pragmas, const WorkDirectory& work) {
  const fs::path source =
      work.write("whole.h", pragmas + "#ifdef FH_PREBUILT\n#include <fh/fh.h>\n#else\n#error\n#endif\n");
  std::vector<std::string> arguments = dsl_options();
  llvm::append_values(arguments, "-g1", "-x", "c++-header", source, "-o", work / "whole.gch");
  return cxx_succeeds_quietly(arguments) ? fh::io::read_file(work / "whole.gch") : "";
}

/// GCC takes a precompiled header only for a source's first include.
bool begins_with_dsl(llvm::ArrayRef<fs::path> sources) {
  const auto headers = sources.drop_front().drop_while(
      [](const fs::path& file) { return file.filename() == "stdc-predef.h"; });
  return !headers.empty() && headers.front() == dsl_folder() / "fh/fh.h";
}

} // namespace

// The archive and a model must spell the DSL's files alike, since the DSL tells its own lines by their names.
std::vector<std::string> dsl_options() {
  return {"-std=c++20", "-O0", "-I" + dsl_folder().string(),
          "-fmacro-prefix-map=" + dsl_folder().string() + "/=<fhc>/"};
}

PrebuiltDsl::PrebuiltDsl(llvm::ArrayRef<fs::path> sources, Cache& cache) {
  const fs::path archive = runtime_folder(host_triple()) / "libfh_dsl.a";
  const std::optional<std::string> pragmas =
      interface_pragmas(fs::path(archive).replace_extension(".sources"));
  if (!pragmas) return;
  archives_ = {archive};
  options_ = {"-include", work_.write("pragmas.h", *pragmas)};
  if (!begins_with_dsl(sources) || cache.max_bytes() < least_cache_for_header) return;

  CacheKey key("precompiled header");
  add_cxx(key.add(*pragmas), host_triple());
  const std::optional<Cache::Entry> header = cache.find(key);
  if (!header) {
    // A single build would not repay the header, so the first one only leaves a mark.
    cache.store(key, {});
  } else if (header->empty()) {
    precompiling_ = std::async(std::launch::async, [this, &cache, key, pragmas] {
      cache.store(key, {precompiled_header(*pragmas, work_)});
    });
  } else if (!header->front().empty()) {
    fs::create_directories(work_ / "include/fh");
    work_.write("include/fh/fh.h.gch", header->front());
    options_ = {"-I" + (work_ / "include").string()};
  }
}

} // namespace fhc
