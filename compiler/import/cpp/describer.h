#pragma once

#include "compiler/import/cpp/model_options.h"
#include "compiler/import/cpp/prebuilt_dsl.h"

namespace fhc {

/// A model's source, compiled into the program that prints its graph.
class Describer {
public:
  Describer(const ModelOptions& options, Cache& cache);

  const std::filesystem::path& program() const { return program_; }
  /// The files that the C++ compiler read.
  const std::vector<std::filesystem::path>& sources() const { return sources_; }

  /// Gives the graph's text, for settings in the format that dsl/fh/model/describe.h reads. It throws if the
  /// model refuses them.
  std::string describe(const std::string& settings, bool notes_call_stacks = false) const;
  /// The same, but a refusal is silent and gives nothing.
  std::optional<std::string> try_describe(const std::string& settings) const;

private:
  std::vector<std::string> arguments_for(const std::string& settings) const;
  std::string read_graph() const;

  std::filesystem::path source_;
  WorkDirectory work_;
  std::filesystem::path program_ = work_ / "describe";
  std::vector<std::filesystem::path> sources_;
  std::optional<PrebuiltDsl> dsl_;
};

} // namespace fhc
