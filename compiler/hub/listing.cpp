#include "compiler/hub/listing.h"

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/checkpoints/peft_config.h"
#include "runtime/support/excerpt.h"
#include "runtime/support/nearest.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <set>

namespace fhc::hub {
namespace {

namespace io = fh::io;

constexpr std::string_view index_suffix = ".safetensors.index.json";

/// A split GGUF file counts once, under the name of its first part.
std::vector<std::string> listed_with(std::string_view suffix, const Listing& listing) {
  std::vector<std::string> names;
  for (const auto& [name, file] : listing)
    if (name.ends_with(suffix) && !name.starts_with('.') && name != io::peft_weights_file &&
        (names.empty() || io::gguf_split_stem(names.back()) != io::gguf_split_stem(name)))
      names.push_back(name);
  return names;
}

[[noreturn]] void ask_for_choice(const Address& address, const std::vector<std::string>& names) {
  throw std::runtime_error(address.text() + " leaves the choice of a file open; add one of these, as in " +
                           address.text() + ":" + names.front() + "\n  " + llvm::join(names, "\n  "));
}

/// Chooses among the safetensors at the top in the order of runtime/checkpoints/checkpoint_folder.h. It gives
/// an empty name if there are none.
std::string choose_safetensors(const Address& address, const Listing& listing) {
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"})
    if (listing.contains(usual)) return usual;
  for (const std::string_view suffix : {index_suffix, std::string_view(".safetensors")}) {
    std::vector<std::string> names = listed_with(suffix, listing);
    std::erase_if(names, [](llvm::StringRef name) { return name.contains('/'); });
    if (names.size() > 1) ask_for_choice(address, names);
    if (!names.empty()) return names.front();
  }
  return "";
}

std::string choose_other_file(const Address& address, const Listing& listing) {
  std::vector<std::string> names = listed_with(".gguf", listing);
  if (names.size() == 1) return names.front();
  if (names.empty()) names = listed_with(index_suffix, listing);
  if (names.empty()) names = listed_with(".safetensors", listing);
  if (!names.empty()) ask_for_choice(address, names);
  throw std::runtime_error(
      address.text() + " has no .safetensors file and no .gguf file" +
      (listing.contains("pytorch_model.bin") ? "; pytorch_model.bin must be converted to one" : ""));
}

void require_listed(const Address& address, const Listing& listing, const std::string& name,
                    const std::string& named_by) {
  if (!listing.contains(name))
    throw std::runtime_error(address.text() + " has no file " + io::excerpt(name) + ", which " + named_by +
                             " names");
}

/// Gives the file that transformers_weights names in config.json, or an empty name.
std::string weights_named_in_config(const Address& address, const Listing& listing, const FetchFile& fetch) {
  if (!listing.contains("config.json") || listed_with(".safetensors", listing).empty()) return "";
  std::string name = io::read_settings(fetch("config.json"))["transformers_weights"];
  if (!name.empty()) require_listed(address, listing, name, "config.json");
  return name;
}

void fetch_tensors(const Address& address, const Listing& listing, const std::string& main,
                   const FetchFile& fetch) {
  std::set<std::string> names;
  if (main.ends_with(".json")) {
    const std::string folder = main.substr(0, main.rfind('/') + 1);
    for (const auto& [key, shard] : io::read_settings(fetch(main)))
      if (key.starts_with("weight_map.")) names.insert(folder + shard);
    for (const std::string& name : names) require_listed(address, listing, name, main);
  } else {
    for (const auto& [name, file] : listing)
      if (io::gguf_split_stem(name) == io::gguf_split_stem(main)) names.insert(name);
  }
  for (const std::string& name : names) fetch(name);
}

void check_picked_file(const Address& address, const Listing& listing) {
  const std::string& name = address.file;
  if (!listing.contains(name)) {
    std::vector<std::string> names = listed_with(".gguf", listing);
    llvm::append_range(names, listed_with(".safetensors", listing));
    throw std::runtime_error(address.text() + " has no file '" + name + "'" + io::suggest(name, names));
  }
  if (!name.ends_with(".gguf") && !name.ends_with(".safetensors") && !name.ends_with(index_suffix))
    throw std::runtime_error(address.text() + ": '" + name +
                             "' is no GGUF file, safetensors file or index of shards");
}

} // namespace

std::string fetch_needed_files(const Address& address, const Listing& listing, const FetchFile& fetch,
                               const CheckConfig& check_config) {
  const bool is_whole = address.file.empty();
  if (!is_whole) check_picked_file(address, listing);
  std::string main = is_whole ? weights_named_in_config(address, listing, fetch) : address.file;
  if (main.empty()) main = choose_safetensors(address, listing);
  const bool has_adapter = is_whole && listing.contains(io::peft_config_file);
  if (main.empty() && !has_adapter) main = choose_other_file(address, listing);
  if (main.ends_with(".gguf")) {
    fetch_tensors(address, listing, main, fetch);
    return main;
  }

  const std::string folder = main.substr(0, main.rfind('/') + 1);
  if (check_config && listing.contains(folder + "config.json")) check_config(fetch(folder + "config.json"));
  std::vector<std::string> side_files(io::checkpoint_text_files.begin(), io::checkpoint_text_files.end());
  if (has_adapter) llvm::append_values(side_files, io::peft_config_file, io::peft_weights_file);
  for (const std::string& name : side_files)
    if (listing.contains(folder + name)) fetch(folder + name);
  if (!main.empty()) fetch_tensors(address, listing, main, fetch);
  return address.file;
}

} // namespace fhc::hub
