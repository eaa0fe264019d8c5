// Where in a model's source its ops come from.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// The number 0 stands for a node of an imported graph, whose name is then `file`.
struct SourceLine {
  bool is_node() const { return number == 0; }
  /// Gives "FILE:LINE: " or "node 'NAME': ", with which a message begins.
  std::string as_prefix() const {
    return is_node() ? "node '" + file.str() + "': " : file.str() + ":" + std::to_string(number) + ": ";
  }

  StringRef file;
  unsigned number;

  friend bool operator==(const SourceLine&, const SourceLine&) = default;
};

/// Joins the locations of the ops. It leaves out constants and their like, which distant lines share.
mlir::Location fused_location(ArrayRef<Operation*> ops, mlir::Location otherwise);

/// Gives each line once, sorted by file and number.
SmallVector<SourceLine> lines_of(mlir::Location location);

/// Gives a text such as "llama.cpp:40-42,57 nn.h:20", or the names of nodes.
std::string abbreviate(ArrayRef<SourceLine> lines);

} // namespace fhc
