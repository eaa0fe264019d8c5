#pragma once

#include "compiler/driver/options.h"
#include "compiler/driver/pipeline.h"
#include "compiler/toolchain/cache.h"
#include "compiler/toolchain/timings.h"

namespace fhc {

/// What the steps of one `fhc build` share.
struct Build {
  /// Throws for a target or a pass that does not exist.
  explicit Build(const BuildOptions& options);

  /// Runs the pipeline, with --time-passes and --print-after.
  void lower(ModuleOp model, llvm::raw_ostream& warnings = llvm::errs());

  const BuildOptions& options;
  Target target;
  Cache cache;
  Timings timings;
};

} // namespace fhc
