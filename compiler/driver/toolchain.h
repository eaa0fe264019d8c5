// The programs that fhc runs: the machine's C++ compiler, and what that builds.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace fhc {

/// A failure whose cause another program has already put on stderr.
struct AlreadyReported : std::runtime_error {
  AlreadyReported() : std::runtime_error("a step of the build failed") {}
};

/// Runs a program, with no shell between. `what` names it in messages.
void run(const std::filesystem::path& program, const std::vector<std::string>& arguments,
         const std::string& what);

/// Compiles and links a file written in the DSL.
void compile_model_source(const std::filesystem::path& source, const std::filesystem::path& executable);

/// Links generated code with the runtime.
void link_program(const std::filesystem::path& object, const std::filesystem::path& executable);

/// For intermediate files; removed with all that it holds.
class WorkDirectory {
public:
  WorkDirectory();
  WorkDirectory(const WorkDirectory&) = delete;
  WorkDirectory& operator=(const WorkDirectory&) = delete;
  ~WorkDirectory();

  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

private:
  std::filesystem::path path_;
};

} // namespace fhc
