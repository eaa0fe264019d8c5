#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/quantize/outcome.h"

namespace fh::quantize {

inline constexpr std::string_view gguf_embedding = "token_embd.weight";
inline constexpr std::string_view gguf_output = "output.weight";

/// A tensor under its name in the GGUF file.
struct GgufTensor {
  io::TensorView view;
  int64_t paired_rows = 0; ///< as in io::GgufName
  std::function<io::Bytes()> read =
      {};             ///< If set, it gives the bytes, which last until the next tensor is read.
  bool stays = false; ///< It is not quantized.
};

struct GgufContents {
  io::GgufMetadata metadata;
  std::vector<GgufTensor> tensors;
};

struct GgufOptions {
  std::optional<Format> format; ///< Without one, all floats become f32.
  /// The format of the matrix that gives the logits. It is usually finer, since no later layer averages its
  /// errors out.
  std::optional<Format> output_format;
  int threads = 1;
};

/// Quantizes the float matrices, one at a time. The file appears whole or not at all. Bytes of `origin` leave
/// the resident set once they have been read.
std::vector<Outcome> write_gguf_file(const std::filesystem::path& path, const GgufContents& contents,
                                     const io::Checkpoint& origin, const GgufOptions& options);

} // namespace fh::quantize
