#include "runtime/checkpoints/adapter.h"

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/checkpoints/checkpoint_folder.h"
#include "runtime/checkpoints/peft_adapter.h"
#include "runtime/support/reals.h"
#include "runtime/support/text_file.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace fh::io {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view weight_suffix = ".weight";

std::string without(std::string_view suffix, const std::string& name) {
  return name.substr(0, name.size() - suffix.size());
}

/// Pads each run of `from` values with zeros, to the length `to`.
std::vector<float> widened_runs(const std::vector<float>& values, size_t from, size_t to) {
  std::vector<float> wide(values.size() / from * to);
  for (size_t run = 0; run < values.size() / from; ++run)
    std::copy_n(&values[run * from], from, &wide[run * to]);
  return wide;
}

class AdapterReader {
public:
  AdapterReader(Adapter::Kind kind, const fs::path& path) : adapter_{.kind = kind, .path = path} {}

  Adapter& adapter() { return adapter_; }
  [[noreturn]] void fail(const std::string& problem) const {
    throw std::runtime_error(adapter_.path.string() + ": " + problem);
  }

  /// Returns whether the tensor is one of a layer's two matrices.
  bool take(const std::string& name, const TensorView& tensor, std::string_view a_suffix,
            std::string_view b_suffix) {
    const bool is_a = name.ends_with(a_suffix);
    if (!is_a && !name.ends_with(b_suffix)) return false;
    const std::optional<fh_dtype> dtype = find_dtype(tensor.type);
    if (!dtype || !is_real(*dtype))
      fail("tensor '" + tensor.name + "' is " + tensor.type + ", and not a float");
    Adapter::Layer& layer = adapter_.layers[without(a_suffix, name)];
    Adapter::Matrix& matrix = is_a ? layer.a : layer.b;
    matrix = {tensor.shape, std::vector<float>(element_count(tensor.shape))};
    convert_reals(tensor.bytes, *dtype, std::as_writable_bytes(std::span(matrix.values)), FH_F32);
    return true;
  }

  Adapter finish(const std::function<double(const std::string& layer, int64_t rank)>& scale_of) {
    if (adapter_.layers.empty()) fail("it holds no tensors");
    for (auto& [name, layer] : adapter_.layers) {
      const auto& [a, b] = layer;
      if (a.shape.empty() || b.shape.empty()) fail("'" + name + "' has only one of its two matrices");
      if (a.values.empty() || b.values.empty() || a.shape.size() != b.shape.size() || a.shape.size() < 2 ||
          a.shape.size() > 3 || a.shape[a.shape.size() - 2] != b.shape.back())
        fail("the matrices of '" + name + "' are " + shape_text(a.shape) + " and " + shape_text(b.shape) +
             ", which are no adapter of a linear layer");
      const auto scale = static_cast<float>(scale_of(name, b.shape.back()));
      if (adapter_.rank == 0 && scale != 0) adapter_.scale = {scale};
      if (scale != adapter_.scale[0])
        for (float& value : layer.b.values) value *= scale / adapter_.scale[0];
      adapter_.rank = std::max(adapter_.rank, b.shape.back());
    }
    adapter_.raise_rank(adapter_.rank);
    if (const auto named = adapter_.metadata.find(trained::base_key);
        named != adapter_.metadata.end() && is_listed(named->second))
      adapter_.base = named->second;
    return std::move(adapter_);
  }

private:
  Adapter adapter_;
};

std::optional<Adapter> read_own_adapter(const fs::path& path) {
  const SafetensorsFile file(path);
  const TensorView* scale = file.find(adapter_scale_name);
  const auto is_other_parameter = [&](const TensorView& tensor) {
    return !tensor.name.starts_with(trained::prefix) && !is_adapter_matrix(tensor.name) && &tensor != scale;
  };
  if (scale == nullptr || scale->type != "f32" || scale->bytes.empty() ||
      std::ranges::any_of(file.tensors(), is_other_parameter))
    return std::nullopt;
  AdapterReader reader(Adapter::Kind::fhc, path);
  reader.adapter().files = {path};
  reader.adapter().metadata = file.metadata();
  for (const TensorView& tensor : file.tensors())
    if (tensor.name.starts_with(trained::file_prefix))
      reader.adapter().text_files[tensor.name.substr(trained::file_prefix.size())] = as_text(tensor.bytes);
    else if (is_adapter_matrix(tensor.name))
      reader.take(tensor.name, tensor, adapter_a_suffix, adapter_b_suffix);
  return reader.finish([&](const std::string&, int64_t) { return load_real(scale->bytes, FH_F32); });
}

Adapter read_peft_adapter(const fs::path& folder) {
  const PeftConfig config(folder);
  const SafetensorsFile file(config.weights_file());
  AdapterReader reader(Adapter::Kind::peft, folder);
  Adapter& adapter = reader.adapter();
  adapter.files = {file.file().path(), folder / peft_config_file};
  adapter.base = config.find_base();
  if (const auto found = file.metadata().find(trained::fingerprint_key); found != file.metadata().end())
    adapter.metadata.insert(*found);
  for (const std::string_view name : checkpoint_text_files)
    if (name != "config.json" && is_listed(folder / name))
      adapter.text_files.emplace(name, read_file(folder / name));
  for (const TensorView& tensor : file.tensors())
    if (!reader.take(without_peft_wrappers(tensor.name), tensor, adapter_a_suffix, adapter_b_suffix))
      reader.fail("tensor '" + tensor.name +
                  "' is no adapter of a linear layer, so it can only be merged into floats in safetensors");
  return reader.finish([&](const std::string& layer, int64_t rank) { return config.scale_of(layer, rank); });
}

std::optional<Adapter> read_gguf_adapter(const fs::path& path) {
  const GgufFile file(path);
  const auto text_of = [&](const char* key) {
    const auto found = file.metadata().find(key);
    return found != file.metadata().end() ? std::string(found->second.string().value_or("")) : "";
  };
  if (text_of(gguf_adapter::kind_key) != gguf_adapter::kind) return std::nullopt;
  AdapterReader reader(Adapter::Kind::gguf, path);
  reader.adapter().files = {path};
  if (text_of(gguf_adapter::type_key) != gguf_adapter::type)
    reader.fail("adapter.type is '" + text_of(gguf_adapter::type_key) + "', but only 'lora' is supported");
  double alpha = 0;
  for (const auto& [key, value] : file.metadata()) {
    if (key.starts_with("adapter.alora."))
      reader.fail(key + " marks an activated LoRA, which is not supported");
    if (key == trained::base_key || key == trained::fingerprint_key)
      reader.adapter().metadata[key] = text_of(key.c_str());
    if (key == gguf_adapter::alpha_key) alpha = value.number().value_or(0);
  }
  for (const TensorView& tensor : file.tensors())
    if (tensor.name.starts_with("token_embd.") ||
        !reader.take(tensor.name, tensor, gguf_adapter::a_suffix, gguf_adapter::b_suffix))
      reader.fail("tensor '" + tensor.name + "' is no adapter of a linear layer");
  // llama.cpp takes an alpha of 0 for a scale of 1.
  return reader.finish(
      [&](const std::string&, int64_t rank) { return alpha != 0 ? alpha / static_cast<double>(rank) : 1; });
}

void rename_gguf_layer(std::string& weight, Adapter::Layer& layer, const GgufNames& names) {
  const auto known = std::ranges::find(names, weight, [](const auto& row) { return row.second.name; });
  if (known == names.end()) return;
  weight = known->first;
  if (known->second.paired_rows == 0) return;
  const std::vector<std::byte> rows =
      reorder_rows(layer.b.view(weight), known->second.paired_rows, RowOrder::model);
  std::memcpy(layer.b.values.data(), rows.data(), rows.size());
}

} // namespace

std::optional<Adapter> Adapter::open(const fs::path& path) {
  if (is_listed(path / peft_config_file)) return read_peft_adapter(path);
  std::error_code absent;
  const fs::path file = fs::is_directory(path, absent) ? path / "model.safetensors" : path;
  if (!fs::is_regular_file(file, absent) || file.extension() == ".json" || HctFile::recognises(file))
    return std::nullopt;
  return GgufFile::recognises(file) ? read_gguf_adapter(file) : read_own_adapter(file);
}

void require_same_order_as_peft(const std::string& layer, const TensorNames& names) {
  for (const TensorRule& rule : names.rules)
    if (rule.kind == "converted" && !rule.pattern.empty() &&
        layer.find("." + rule.pattern + ".") != std::string::npos)
      throw std::runtime_error("a GGUF file orders the heads of '" + layer +
                               "' otherwise than PEFT does, so its adapter cannot pass between the two");
}

void Adapter::rename(const TensorNames& names) {
  if (kind == Kind::fhc) return;
  for (auto& [name, layer] : std::exchange(layers, {})) {
    std::string weight = name + std::string(weight_suffix);
    if (kind == Kind::gguf) {
      rename_gguf_layer(weight, layer, names.in_gguf);
    } else {
      require_same_order_as_peft(name, names);
      for (const TensorRule& rule : names.rules)
        if (rule.kind == "rename") weight = rule.name_for(weight).value_or(weight);
    }
    if (!layers
             .emplace(weight.ends_with(weight_suffix) ? without(weight_suffix, weight) : name,
                      std::move(layer))
             .second)
      throw std::runtime_error(path.string() + " adapts '" + weight + "' twice");
  }
}

void Adapter::raise_rank(int64_t wanted) {
  if (wanted < rank)
    throw std::runtime_error(path.string() + " has the rank " + std::to_string(rank) +
                             ", and this program at most " + std::to_string(wanted) +
                             "; build it with --set lora.rank=" + std::to_string(rank));
  rank = wanted;
  for (auto& [name, layer] : layers) {
    auto& [a, b] = layer;
    a.values = widened_runs(a.values, b.shape.back() * a.shape.back(), rank * a.shape.back());
    b.values = widened_runs(b.values, b.shape.back(), rank);
    a.shape[a.shape.size() - 2] = b.shape.back() = rank;
  }
}

std::vector<TensorView> Adapter::tensors() const {
  std::vector<TensorView> all{{std::string(adapter_scale_name), "f32", {}, std::as_bytes(std::span(scale))}};
  for (const auto& [name, layer] : layers) {
    all.push_back(layer.a.view(name + std::string(adapter_a_suffix)));
    all.push_back(layer.b.view(name + std::string(adapter_b_suffix)));
  }
  std::ranges::sort(all, {}, &TensorView::name);
  return all;
}

std::optional<std::string> Adapter::text_file(std::string_view name,
                                              std::optional<std::string> of_base) const {
  if (const auto own = text_files.find(name); own != text_files.end()) return own->second;
  // A tokenizer that was saved with an adapter replaces the base's as a whole.
  const bool has_tokenizer =
      text_files.contains("tokenizer.json") || text_files.contains(gguf_vocabulary_file);
  const bool is_of_model = kind != Kind::fhc && describes_model(name);
  return has_tokenizer && !is_of_model ? std::nullopt : std::move(of_base);
}

} // namespace fh::io
