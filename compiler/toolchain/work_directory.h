#pragma once

#include "runtime/support/descriptor.h"

#include <filesystem>
#include <string_view>

#include <sys/types.h>

namespace fhc {

/// A temporary folder for intermediate files. The destructor removes it with all that it holds, and so does a
/// signal or a crash that ends the process first.
class WorkDirectory {
public:
  WorkDirectory();
  WorkDirectory(const WorkDirectory&) = delete;
  WorkDirectory& operator=(const WorkDirectory&) = delete;
  ~WorkDirectory();

  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }
  /// Gives the path of the new file, which is not synced to the disk.
  std::filesystem::path write(std::string_view name, std::string_view contents) const;

private:
  void start_sweeper();

  std::filesystem::path path_;
  pid_t sweeper_ = 0;
  fh::io::Descriptor lifeline_; ///< the end of the sweeper's pipe that closes when this process does
};

} // namespace fhc
