// Which files of a folder are the checkpoint.
#pragma once

#include <filesystem>
#include <vector>

namespace fh::io {

/// Whether the path exists. A broken link counts, so that opening it reports the real fault.
bool is_listed(const std::filesystem::path& path);

struct FolderContents {
  /// A file that leads to all the tensors, or else every HCT file.
  std::vector<std::filesystem::path> files;
  /// In a Hugging Face cache, the file that names the snapshot; otherwise empty.
  std::filesystem::path reference;
  /// The folder of a PEFT adapter, or empty. If it is set, `files` are those of the adapter's base.
  std::filesystem::path adapter;
};

/// Looks for the file that transformers_weights names in config.json, then model.safetensors, then
/// model.safetensors.index.json, then a sole index, *.safetensors or *.gguf, then *.hct, and last for the
/// current snapshot of a Hugging Face cache. Throws rather than guess. The base of a PEFT adapter is in the
/// same folder if that has a config.json and tensors, and otherwise where the adapter says.
FolderContents find_checkpoint_in(const std::filesystem::path& folder);

/// Whether the folder of a PEFT adapter has a whole checkpoint too.
bool holds_own_base(const std::filesystem::path& folder);

/// Whether a new file would take the place of `found`, the first file that is read of `folder`, or would
/// leave the choice between them open.
bool would_shadow(const std::filesystem::path& file, const std::filesystem::path& folder,
                  const std::filesystem::path& found);

} // namespace fh::io
