#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/quantize/outcome.h"

namespace fh::quantize {

inline constexpr std::string_view gguf_embedding = "token_embd.weight";
inline constexpr std::string_view gguf_output = "output.weight";

/// A tensor under its name in the GGUF file.
struct GgufTensor {
  io::TensorView view;
  int64_t paired_rows = 0;                ///< as in io::GgufName
  const io::TensorView* source = nullptr; ///< if set, the bytes are those of this tensor of the checkpoint
};

struct GgufContents {
  io::GgufMetadata metadata;
  std::vector<GgufTensor> tensors;
};

struct GgufOptions {
  Format format;
  /// The format of the matrix that gives the logits. It is usually finer, since no later layer averages its
  /// errors out.
  Format output_format;
  int threads = 1;
};

/// Quantizes the float matrices, one at a time. The file appears whole or not at all. Bytes of `origin` leave
/// the resident set once they have been read.
std::vector<Outcome> write_gguf_file(const std::filesystem::path& path, const GgufContents& contents,
                                     const io::Checkpoint& origin, const GgufOptions& options);

} // namespace fh::quantize
