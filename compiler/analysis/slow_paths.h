// Finds launches that are many times slower than they could be, for a reason that the model's author can
// mend.
//
// `contract(weight, x)` is one, since only a right operand is packed. A state whose old value is read after
// its update is another: every call copies it.
#pragma once

#include "compiler/ir/source_lines.h"

namespace fhc {

struct SlowPath {
  std::optional<SourceLine> line;
  std::string text; ///< what is slow, and why
  /// The build has asked for it, a backward pass needs it, or it is small beside the call's other work. It
  /// then deserves no warning.
  bool is_expected = false;
};

/// Looks at one launch of a lowered module, whose table `symbols` is. Small tensors do not count.
SmallVector<SlowPath, 0> slow_paths_of(LaunchOp launch, const mlir::SymbolTable& symbols);

} // namespace fhc
