// The run-time sizes by which `next` takes its part of a text. docs/dsl.md describes that protocol.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

struct TextSizes {
  /// Gives nothing unless the entry's one input is a list of tokens, and its only other size is "past".
  static std::optional<TextSizes> of(EntryOp next);

  fh::Symbol chunk; ///< the tokens of this call
  Dim past;         ///< the tokens before them, or 0 for a recurrent model, which has no such size
};

} // namespace fhc
