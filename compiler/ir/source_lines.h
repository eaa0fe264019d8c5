// Where in a model's source its ops come from.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

struct SourceLine {
  StringRef file;
  unsigned number;

  friend bool operator==(const SourceLine&, const SourceLine&) = default;
};

/// The locations of all the ops, but for constants and their like, which are shared between distant lines.
mlir::Location fused_location(ArrayRef<Operation*> ops, mlir::Location otherwise);

/// Gives each line once, sorted by file and number.
SmallVector<SourceLine> lines_of(mlir::Location location);

/// "llama.cpp:40-42,57 nn.h:20"
std::string abbreviate(ArrayRef<SourceLine> lines);

} // namespace fhc
