#include "runtime/checkpoints/checkpoint_folder.h"

#include "runtime/checkpoints/gguf.h"
#include "runtime/checkpoints/hct.h"
#include "runtime/checkpoints/peft_config.h"
#include "runtime/support/text_file.h"

#include <algorithm>
#include <optional>

namespace fh::io {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> names_ending_in(const fs::path& folder, std::string_view suffix) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    // Archives made on macOS hold a hidden "._NAME" for each file.
    if (name.ends_with(suffix) && !name.starts_with('.')) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

/// A config.json that cannot be read is reported by those who need its settings.
std::optional<std::string> weights_named_by_config(const fs::path& folder) {
  try {
    const Settings config = read_settings(folder / "config.json");
    if (const auto named = config.find("transformers_weights"); named != config.end()) return named->second;
    return std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::vector<fs::path> tensor_files_in(const fs::path& folder) {
  if (const std::optional<std::string> named = weights_named_by_config(folder)) {
    if (fs::path(*named).has_parent_path() || !is_listed(folder / *named))
      throw std::runtime_error((folder / "config.json").string() + ": transformers_weights is '" + *named +
                               "', which is no file beside it");
    return {folder / *named};
  }
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"})
    if (is_listed(folder / usual)) return {folder / usual};

  for (const char* suffix : {".safetensors.index.json", ".safetensors"}) {
    std::vector<std::string> names = names_ending_in(folder, suffix);
    if (is_listed(folder / peft_config_file)) std::erase(names, peft_weights_file);
    if (names.size() == 1) return {folder / names[0]};
    if (names.size() > 1)
      throw std::runtime_error(folder.string() + " has no model.safetensors.index.json to choose among its " +
                               std::to_string(names.size()) + " files (" + names[0] + ", " + names[1] +
                               (names.size() > 2 ? ", ..." : "") + "); restore the index, or name one file");
  }

  if (const std::vector<std::string> names = names_ending_in(folder, ".gguf"); !names.empty()) {
    if (gguf_split_stem(names.front()) == gguf_split_stem(names.back())) return {folder / names.front()};
    throw std::runtime_error(folder.string() + " holds several GGUF files, such as " + names.front() +
                             " and " + names.back() + "; name one");
  }

  std::vector<fs::path> files;
  for (const std::string& name : names_ending_in(folder, hct_extension)) files.push_back(folder / name);
  return files;
}

/// A name's place in the order in which `tensor_files_in` looks, or nothing if it never looks at it.
std::optional<int> precedence_of(const std::string& name) {
  if (name == "model.safetensors" || name == peft_config_file) return 0;
  if (name == "model.safetensors.index.json") return 1;
  for (int place = 2;
       const std::string_view suffix : {".safetensors.index.json", ".safetensors", ".gguf", ".hct"}) {
    if (name.ends_with(suffix) && !name.starts_with('.')) return place;
    ++place;
  }
  return std::nullopt;
}

[[noreturn]] void reject_folder(const fs::path& folder) {
  std::string message = folder.string() + " holds no .safetensors file, no .gguf file and no .hct file";
  if (is_listed(folder / "pytorch_model.bin")) message += "; pytorch_model.bin must be converted to one";
  for (const std::string& name : names_ending_in(folder, ""))
    if (name.starts_with("models--"))
      throw std::runtime_error(
          message.append("; name one of the models in this cache, such as ").append(name));
  throw std::runtime_error(message);
}

/// Finds the snapshot that refs/main names. A download of a given revision leaves no such file, so a sole
/// snapshot is accepted too.
fs::path current_snapshot(const fs::path& snapshots, const fs::path& reference) {
  const std::vector<std::string> names = names_ending_in(snapshots, "");
  if (!is_listed(reference)) {
    if (names.size() == 1) return snapshots / names[0];
    throw std::runtime_error(snapshots.string() + " holds " + std::to_string(names.size()) +
                             " snapshots, and there is no refs/main to choose; name one of them");
  }
  std::string name = read_file(reference);
  name.erase(name.find_last_not_of(" \r\n") + 1);
  if (std::ranges::binary_search(names, name)) return snapshots / name;
  throw std::runtime_error(reference.string() + " names a snapshot that is not in " + snapshots.string() +
                           "; download the model again, or name a snapshot");
}

FolderContents find_in(const fs::path& folder, bool takes_adapter) {
  if (takes_adapter && is_listed(folder / peft_config_file)) {
    FolderContents contents;
    if (holds_own_base(folder)) {
      contents.files = tensor_files_in(folder);
    } else {
      const fs::path base = PeftConfig(folder).base();
      contents = fs::is_directory(base) ? find_in(base, false) : FolderContents{{base}};
    }
    contents.adapter = folder;
    return contents;
  }
  if (std::vector<fs::path> files = tensor_files_in(folder); !files.empty()) return {std::move(files)};
  if (!fs::is_directory(folder / "snapshots")) reject_folder(folder);
  const fs::path reference = folder / "refs/main";
  FolderContents contents = find_in(current_snapshot(folder / "snapshots", reference), takes_adapter);
  if (is_listed(reference)) contents.reference = reference;
  return contents;
}

} // namespace

bool is_listed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool holds_own_base(const fs::path& folder) {
  return is_listed(folder / "config.json") && !tensor_files_in(folder).empty();
}

FolderContents find_checkpoint_in(const fs::path& folder) { return find_in(folder, true); }

bool would_shadow(const fs::path& file, const fs::path& folder, const fs::path& found) {
  const auto lies_in = [&](const fs::path& place) {
    std::error_code absent;
    return fs::equivalent(fs::absolute(file).parent_path(), place, absent);
  };
  const std::optional<int> place = precedence_of(file.filename());
  if (!place) return false;
  // In a Hugging Face cache the two folders differ, and any tensors in the outer one come before a
  // snapshot's.
  return lies_in(found.parent_path()) ? place <= precedence_of(found.filename()) : lies_in(folder);
}

} // namespace fh::io
