// A top-k head lets a language model on a GPU send back only the likeliest tokens, instead of all logits.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// If the entry for the next token has one output, f32[vocabulary], appends a clone of it that ends in a
/// top-k. runtime/session/tables.h describes it.
void add_top_k_head(ModuleOp model);

} // namespace fhc
