// GGUF, versions 2 and 3: a header, typed metadata, a list of tensors, and then their aligned bytes.
#pragma once

#include "runtime/checkpoints/gguf_value.h"
#include "runtime/settings/settings.h"
#include "runtime/support/tensor.h"

namespace fh::io {

inline constexpr std::string_view gguf_magic = "GGUF";
inline constexpr uint64_t gguf_default_alignment = 32;

/// Gives ggml's number for a type such as "f16" or "q4_k". It knows unsupported types too.
std::optional<uint32_t> gguf_type_id(std::string_view type);

/// A mapped file in which each tensor has been found to have a supported type, and bytes of its own.
class GgufFile {
public:
  explicit GgufFile(const std::filesystem::path& path);

  /// Recognises a GGUF file by its first bytes, or by its extension unless it begins like a safetensors file.
  static bool recognises(const std::filesystem::path& path);

  const MappedFile& file() const { return file_; }
  const GgufMetadata& metadata() const { return metadata_; }
  /// The tensors, in the file's order. Shapes have the outermost axis first, which is the reverse of how the
  /// file lists them.
  const std::vector<TensorView>& tensors() const { return tensors_; }

private:
  MappedFile file_;
  GgufMetadata metadata_;
  std::vector<TensorView> tensors_;
};

/// The file, or all the parts of a split file in their order, given any of them.
std::vector<GgufFile> open_gguf_parts(const std::filesystem::path& path);

/// NAME, if `file` is NAME-00002-of-00003.gguf; otherwise `file` itself.
std::string_view gguf_split_stem(std::string_view file);

/// Presents the metadata as settings. An array gives "KEY.length", and its elements too unless they are many.
/// The keys of the vocabulary give only their lengths.
Settings gguf_settings(const GgufMetadata& metadata);

/// A GGUF file of the keys under "tokenizer." alone, which is how a vocabulary travels without its model.
std::string gguf_vocabulary(const GgufMetadata& metadata);
inline constexpr std::string_view gguf_vocabulary_file = "tokenizer.gguf";

/// The metadata of a whole file. It points into `contents`.
GgufMetadata parse_gguf_metadata(std::string_view contents, const std::string& name);

} // namespace fh::io
