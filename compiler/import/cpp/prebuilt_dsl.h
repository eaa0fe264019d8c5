// The DSL is header-only, since a static_assert must be able to run it. But GCC then spends most of a model's
// compilation on what is the same for every model, and this spares it two parts of that:
//
// - Emitting the DSL's inline functions. fhc comes with an archive of them, and `#pragma interface` tells
//   GCC that they are defined elsewhere. GCC compiles a defaulted function only where it is used, so the
//   DSL marks each of those `always_inline`.
// - Parsing the DSL. The second build precompiles the header on another core, into the build cache.
//
// Neither applies once a header has been edited, or to a compiler other than the one that built the archive.
#pragma once

#include "compiler/toolchain/toolchain.h"

#include <future>

namespace fhc {

/// Gives the options with which both a model and the precompiled header are compiled.
std::vector<std::string> dsl_options();

class PrebuiltDsl {
public:
  /// `sources` are the files that the model's compilation reads, in order. The destructor waits for the
  /// header.
  PrebuiltDsl(llvm::ArrayRef<std::filesystem::path> sources, Cache& cache);

  /// These go before `dsl_options`.
  const std::vector<std::string>& options() const { return options_; }
  const std::vector<std::string>& archives() const { return archives_; }

private:
  WorkDirectory work_;
  std::vector<std::string> options_;
  std::vector<std::string> archives_;
  std::future<void> precompiling_;
};

} // namespace fhc
