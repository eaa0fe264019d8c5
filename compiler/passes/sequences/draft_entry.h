// Speculative decoding feeds a few guessed tokens at once, and needs the logits that follow each of them.
// This derives such an entry from `next`, which keeps only its last token for the head:
//
//     head(slice(x[chunk, W], chunk - 1))    becomes    head(x[chunk, W])
//
// All before the head is a copy of `next`, so the two entries share those kernels.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Adds nothing if the model cannot step back, or if its logits read the tokens otherwise than by that slice.
void add_draft_entry(ModuleOp model);

} // namespace fhc
