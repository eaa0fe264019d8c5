// This file is compiled, and never run. It shows that one source can use both the DSL and the tokenizer.
#include "runtime/text/tokenizer.h"

#include <fh/fh.h>

using namespace fh;

void add_embedding(Model& m, const language::Tokenizer& tokenizer) {
  const Entry entry = m.entry(text("embed_", tokenizer.size()));
  const Tensor tokens = entry.input("tokens", i32, {m.dim("T", {.max = 8})});
  entry.output("vectors", nn::embedding(m.root(), tokens, static_cast<int64_t>(tokenizer.size()), 4));
}
