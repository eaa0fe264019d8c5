// The files of a library, which appear together once all are made.
#pragma once

#include "compiler/driver/options.h"
#include "runtime/support/atomic_file.h"
#include "runtime/weights/file_guard.h"

#include <map>

namespace fhc::library {

class Outputs {
public:
  /// Takes the names from -o and --name, and declares and opens the files, so that a bad one is reported
  /// before the work is done.
  Outputs(const BuildOptions& options, fh::host::FileGuard& files);

  void write(const std::filesystem::path& path, std::string_view contents) {
    files_.at(path).append(contents);
  }
  void commit();

  std::string prefix;
  std::filesystem::path library, c_header, cpp_header, text_library, text_header;
  std::filesystem::path packed; ///< which the packer writes by itself

private:
  std::map<std::filesystem::path, fh::io::AtomicFile> files_;
};

} // namespace fhc::library
