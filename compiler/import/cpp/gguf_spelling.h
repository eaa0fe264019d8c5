// What a model says about GGUF files through dsl/fh/model/gguf.h. It arrives as three attributes of the
// module, which a model that says nothing lacks:
//
//     fh.gguf_metadata = {"general.architecture" = "llama", "llama.block_count" = 30, ...}
//     fh.gguf_names = {"model.layers.0.self_attn.q_proj.weight" = ["blk.0.attn_q.weight", 64], ...}
//     fh.gguf_supplied = {"rope_freqs.weight" = [1.0, ...]}
#pragma once

#include "compiler/ir/dialect.h"
#include "runtime/checkpoints/gguf_value.h"
#include "runtime/checkpoints/tensor_rules.h"

namespace fhc {

struct GgufSpelling {
  /// The architecture and its sizes. Empty if the model says nothing of GGUF.
  fh::io::GgufMetadata metadata;
  /// `in_gguf` has every parameter.
  fh::io::TensorNames names;
  /// Tensors of one axis that a written file needs beside the parameters, by their names in it.
  std::map<std::string, std::vector<float>> supplied;
};

fh::io::GgufNames gguf_names(ModuleOp model);
GgufSpelling gguf_spelling(ModuleOp model);

} // namespace fhc
