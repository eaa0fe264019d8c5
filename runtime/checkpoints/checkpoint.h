#pragma once

#include "runtime/checkpoints/adapter.h"
#include "runtime/checkpoints/derived_tensors.h"
#include "runtime/checkpoints/gguf.h"
#include "runtime/checkpoints/hct.h"
#include "runtime/checkpoints/int8.h"
#include "runtime/checkpoints/provenance.h"
#include "runtime/checkpoints/tensor_rules.h"
#include "runtime/onnx/onnx_file.h"

#include <memory>

namespace fh::io {

/// The files of a checkpoint that make up its tokenizer, its chat template, and the settings of
/// sentence-transformers and of a preprocessor. A text needs one of the first two.
inline constexpr std::array<std::string_view, 14> checkpoint_text_files = {
    "tokenizer.json",
    "tokenizer.gguf",
    "tokenizer_config.json",
    "chat_template.jinja",
    "generation_config.json",
    "config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
    "preprocessor_config.json"};

/// A model's saved tensors and the files that come with them, whichever way they are stored.
class Checkpoint {
public:
  /// Opens a safetensors file, an index of shards, a GGUF file or any part of one, an HCT or ONNX file, or a
  /// folder, as checkpoint_folder.h describes. A PEFT adapter is merged into floats in safetensors. Any other
  /// adapter lies over its base.
  explicit Checkpoint(const std::filesystem::path& path) : Checkpoint(path, true, 0) {}
  /// Lays an adapter over `base`, and ignores any base that the adapter names. If `base` was itself trained
  /// on top of another checkpoint, the adapter takes its place on that one.
  Checkpoint(Adapter adapter, Checkpoint base);
  /// Does not read a base to check its fingerprint, so it is quick, and serves only to list the files.
  static Checkpoint unverified(const std::filesystem::path& path) { return {path, false, 0}; }

  /// The checkpoint that this one was trained on top of, or null. Any tensor that this one lacks is read from
  /// the base.
  const Checkpoint* base() const { return base_.get(); }
  bool is_from_base(std::string_view tensor) const {
    return base_ && find_tensor(own_tensors_, tensor) == nullptr;
  }

  /// Whether the adapter of this name is not trained, and so may be missing. One that fhc trained on a base
  /// must hold all of the model's adapters.
  bool lacks_adapter(std::string_view name) const { return (!base_ || adapter_) && find(name) == nullptr; }

  /// Renames the tensors to a model's names. The model's rules are applied first and then, in a GGUF file,
  /// its table of GGUF names.
  void rename(TensorNames names);
  /// The tensors that those rules tie to a parameter, but whose values differ from it.
  const std::vector<std::string>& untied() const { return untied_; }
  /// Looks for tensors that are neither parameters nor skipped by the rules. That is an error if the rules
  /// say what to skip, or if one is a further layer's. Otherwise the result is a warning, or empty if there
  /// is no such tensor.
  std::string check_unused(std::span<const std::string> parameters) const;

  /// The path as the caller gave it.
  const std::filesystem::path& path() const { return path_; }
  /// A path that opens exactly these tensors again: their first file, or the folder of their HCT files or
  /// PEFT adapter.
  const std::filesystem::path& place() const { return place_; }
  /// The files that hold or index the tensors.
  const std::vector<std::filesystem::path>& files() const { return files_; }

  /// The tensors, sorted by name. Their bytes live as long as the checkpoint. A tensor of an HCT file, one of
  /// ONNX that is rearranged, or one that an adapter is merged into, is listed without bytes; `read` works
  /// for every kind.
  const std::vector<TensorView>& tensors() const { return tensors_; }
  /// Looks for the tensor under that name, and then under its `hct_name`. It gives null if there is none.
  const TensorView* find(std::string_view name) const;
  /// Throws if the tensor is missing or has another shape, and names the nearest ones.
  const TensorView& require(std::string_view name, std::span<const int64_t> shape) const;
  /// Gives a tensor's bytes, with its rows in the model's order. An INT8 tensor comes with its scales, as the
  /// rows of its format. The bytes last at least until the next call.
  Bytes read(const TensorView& tensor) const;
  /// The tensor, with the bytes that `read` gives.
  TensorView loaded(const TensorView& tensor) const {
    return {tensor.name, tensor.type, tensor.shape, read(tensor)};
  }
  /// Hands over the bytes of `read` in pieces, which takes little memory unless the tensor was renamed. A
  /// piece may end anywhere, even within an element.
  void read_in_pieces(const TensorView& tensor, const TakeBytes& take) const;

  /// The path of a file such as "tokenizer.json" beside the tensors, if it is there.
  std::optional<std::filesystem::path> side_file(std::string_view name) const;
  /// Every path at which a file would change what the checkpoint holds, whether or not one is there.
  std::vector<std::filesystem::path> side_places() const;
  /// Whether the config.json that is read may be an application's own: it names no kind of model, and lies
  /// beside a lone file of tensors that has no metadata, as an earlier release's libraries saved them.
  bool has_doubtful_config() const;
  /// The contents of a side file. A checkpoint that carries a tokenizer inside it has no others.
  /// A GGUF or ONNX file presents its settings as "config.json", and a GGUF file presents its vocabulary as
  /// `gguf_vocabulary_file`.
  std::optional<std::string> text_file(std::string_view name) const;
  /// The metadata of the first file of tensors. For a GGUF file it has only the keys that fhc writes.
  Metadata metadata() const;
  bool is_trained_by_fhc() const { return metadata().contains(trained::version_key); }
  /// Null unless it is a GGUF file.
  const GgufMetadata* gguf_metadata() const { return parts_.empty() ? nullptr : &parts_.front().metadata(); }
  /// What GGUF's metadata or else config.json states; empty without one. The table "preprocessor" holds
  /// preprocessor_config.json. See also `recorded_settings`.
  Settings settings() const;

  /// The name that a tensor has in its file, or nothing if it is put together from what is there.
  std::optional<std::string> stored_name(const TensorView& tensor) const;

  /// Takes some of a tensor's bytes out of the resident set. They stay readable.
  void evict(Bytes part) const;

private:
  Checkpoint(const std::filesystem::path& path, bool verifies_base, int depth);
  void open_base(const Metadata& notes, bool verifies, int depth);
  void open_apart(Adapter adapter, bool verifies, int depth);
  void show_adapter(const TensorNames& names);
  void show_base();
  void open_shards(const std::filesystem::path& index);
  void open_parts(const std::filesystem::path& any);
  void open_hct_files();
  void open_onnx(const std::filesystem::path& path);
  const onnx::Weight* weight_to_convert(const TensorView& tensor) const;
  void open_adapter(const std::filesystem::path& folder);
  void sort_tensors();
  void move_tensor(const TensorView& tensor, const std::string& name);
  void split_off(const TensorView& fused, const std::string& name, int64_t rows);
  void stack_experts(const TensorRule& rule);
  void split_stacks(const TensorRule& rule);
  void transpose_stacks(const TensorRule& rule);
  Bytes read_source(const TensorSource& source) const;
  Bytes read_experts(const TensorSource& source) const;
  void tie(const std::string& copy_name, const std::string& parameter_name);
  Bytes read_stored(const TensorView& tensor) const;

  std::filesystem::path path_;
  std::filesystem::path place_;
  std::vector<std::filesystem::path> files_;
  std::vector<SafetensorsFile> shards_;
  std::vector<GgufFile> parts_;
  std::map<std::string, HctFile> hct_files_;
  std::shared_ptr<const onnx::OnnxFile> onnx_file_;
  std::vector<TensorView> tensors_;
  std::vector<TensorView> own_tensors_;  ///< The tensors that are not the base's; empty if there is no base.
  std::filesystem::path adapter_folder_; ///< empty without a PEFT adapter
  DerivedTensors derived_;
  std::vector<TensorRule> rules_;
  std::vector<std::string> untied_;
  GgufNames gguf_names_;
  mutable std::vector<std::byte> in_hand_; ///< the last tensor that `read` had to decode or reorder
  Int8Tensors int8_;
  std::shared_ptr<Checkpoint> base_;
  /// These hold an adapter from another tool's file: the first as it was read, the second with the model's
  /// names.
  std::shared_ptr<const Adapter> adapter_, shown_adapter_;
};

} // namespace fh::io
