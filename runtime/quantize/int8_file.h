#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/quantize/outcome.h"

namespace fh::quantize {

struct Int8Options {
  bool includes_vectors = false;
  int threads = 1;
};

/// Writes a checkpoint of floats as safetensors, in the layout of runtime/checkpoints/int8.h. The file
/// appears whole or not at all. It carries the configuration and the tokenizer, and nothing that only `train`
/// needs.
std::vector<Outcome> write_int8_file(const std::filesystem::path& path, const io::Checkpoint& checkpoint,
                                     const Format& format, const Int8Options& options);

} // namespace fh::quantize
