#include "runtime/checkpoints/checkpoint.h"

#include "runtime/checkpoints/checkpoint_folder.h"
#include "runtime/checkpoints/peft_adapter.h"
#include "runtime/checkpoints/scaled_tensors.h"
#include "runtime/support/json.h"
#include "runtime/support/nearest.h"
#include "runtime/support/text_file.h"

#include <nlohmann/json.hpp>
#include <set>

namespace fh::io {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> names_of(std::span<const TensorView> tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const TensorView& tensor : tensors) names.push_back(tensor.name);
  return names;
}

} // namespace

Checkpoint::Checkpoint(const fs::path& path, bool verifies_base, int depth) : path_(path) {
  // Symbolic links are not resolved, because in a Hugging Face cache each leads to a blob that has neither
  // its name nor the other files beside it.
  std::error_code reported_when_opened;
  const bool is_folder = fs::is_directory(path, reported_when_opened);
  const FolderContents contents = is_folder ? find_checkpoint_in(path) : FolderContents{{path}};
  files_ = contents.files;
  const fs::path& main = contents.files.front();
  if (GgufFile::recognises(main))
    if (std::optional<Adapter> adapter = Adapter::open(contents.adapter.empty() ? main : contents.adapter)) {
      if (!contents.adapter.empty()) adapter->metadata[trained::base_key] = main;
      open_apart(std::move(*adapter), verifies_base, depth);
      return;
    }
  if (main.extension() == ".json")
    open_shards(main);
  else if (onnx::OnnxFile::recognises(main))
    open_onnx(main);
  else if (HctFile::recognises(main))
    open_hct_files();
  else if (GgufFile::recognises(main))
    open_parts(main);
  else
    tensors_ = shards_.emplace_back(main).tensors();
  if (!shards_.empty()) {
    int8_.gather(tensors_, path);
    gather_scaled_tensors(tensors_, derived_, [&] { return settings(); }, path);
  }
  place_ = is_folder && !hct_files_.empty() ? main.parent_path() : files_.front();
  if (!contents.adapter.empty()) open_adapter(contents.adapter);
  if (!contents.reference.empty()) files_.push_back(contents.reference);

  const Metadata notes = metadata();
  if (const auto found = notes.find(trained::version_key);
      found != notes.end() && found->second != "1" && found->second != trained::version)
    throw std::runtime_error(path.string() + " has the format version " + found->second +
                             ", and this program reads versions up to " + trained::version);
  if (notes.contains(trained::base_key)) open_base(notes, verifies_base, depth);
}

Checkpoint::Checkpoint(Adapter adapter, Checkpoint base)
    : path_(adapter.path), place_(adapter.path), files_(adapter.files),
      base_(base.base_ ? base.base_ : std::make_shared<Checkpoint>(std::move(base))),
      adapter_(std::make_shared<Adapter>(std::move(adapter))) {
  files_.insert(files_.end(), base_->files_.begin(), base_->files_.end());
  show_adapter({});
}

void Checkpoint::open_apart(Adapter adapter, bool verifies, int depth) {
  if (!adapter.metadata.contains(trained::base_key))
    throw std::runtime_error(
        path_.string() +
        " is an adapter that names no base; build a program from the base with --set lora.rank=" +
        std::to_string(adapter.rank) + " --set lora.targets=all-linear, and give it this file as --weights");
  place_ = adapter.path;
  files_ = adapter.files;
  adapter_ = std::make_shared<Adapter>(std::move(adapter));
  open_base(adapter_->metadata, verifies, depth);
  show_adapter({});
}

void Checkpoint::show_adapter(const TensorNames& names) {
  Adapter renamed = *adapter_;
  renamed.rename(names);
  shown_adapter_ = std::make_shared<Adapter>(std::move(renamed));
  own_tensors_ = shown_adapter_->tensors();
  show_base();
}

void Checkpoint::open_base(const Metadata& notes, bool verifies, int depth) {
  constexpr int max_bases = 8;
  if (depth == max_bases)
    throw std::runtime_error(path_.string() + " lies on a chain of more than " + std::to_string(max_bases) +
                             " bases");
  const fs::path recorded = notes.at(trained::base_key);
  const auto wanted = notes.find(trained::fingerprint_key);
  std::string fate = "is gone; put it back, or in the same folder";
  const fs::path here = files_.front().parent_path();
  const fs::path in_own_folder = recorded.parent_path().filename() / recorded.filename();
  for (const fs::path& place : {recorded, here / recorded.filename(), here / in_own_folder}) {
    if (std::error_code absent; base_ || !is_listed(place) || fs::equivalent(place, files_.front(), absent))
      continue;
    Checkpoint found(place, verifies, depth + 1);
    if (!verifies || wanted == notes.end() || fingerprint(found) == wanted->second)
      base_ = std::make_shared<Checkpoint>(std::move(found));
    else
      fate = "had other weights than " + place.string() + " has now: the fingerprint differs";
  }
  if (!base_)
    throw std::runtime_error(path_.string() + " was trained on top of " + recorded.string() + ", which " +
                             fate);
  files_.insert(files_.end(), base_->files_.begin(), base_->files_.end());
  own_tensors_ = tensors_;
  show_base();
}

void Checkpoint::show_base() {
  tensors_ = own_tensors_;
  std::set<const TensorView*> hidden;
  for (const TensorView& tensor : tensors_) hidden.insert(base_->find(tensor.name));
  for (const TensorView& tensor : base_->tensors())
    if (!hidden.contains(&tensor) && !tensor.name.starts_with(trained::prefix)) tensors_.push_back(tensor);
  sort_tensors();
}

void Checkpoint::open_shards(const fs::path& index) {
  const nlohmann::json document = parse_json(read_file(index), index.string());
  const auto weight_map = document.find("weight_map");
  if (weight_map == document.end() || !weight_map->is_object())
    throw std::runtime_error(index.string() + " is not an index of shards: it has no weight_map");

  std::map<std::string, size_t> opened;
  for (auto item = weight_map->begin(); item != weight_map->end(); ++item) {
    const std::string& name = item.key();
    if (!item->is_string())
      throw std::runtime_error(index.string() + " names no file for tensor '" + name + "'");
    const fs::path file = index.parent_path() / item->get<std::string>();
    const auto [position, is_new] = opened.emplace(file, shards_.size());
    if (is_new) {
      if (!is_listed(file))
        throw std::runtime_error("the shard " + file.string() + " is missing; " + index.filename().string() +
                                 " lists it");
      shards_.emplace_back(file);
      files_.push_back(file);
    }
    const TensorView* tensor = shards_[position->second].find(name);
    if (tensor == nullptr)
      throw std::runtime_error(file.string() + " lacks tensor '" + name + "', which " +
                               index.filename().string() + " places there");
    tensors_.push_back(*tensor);
  }
}

void Checkpoint::open_parts(const fs::path& any) {
  parts_ = open_gguf_parts(any);
  files_.clear();
  for (const GgufFile& part : parts_) {
    files_.push_back(part.file().path());
    tensors_.insert(tensors_.end(), part.tensors().begin(), part.tensors().end());
  }
  sort_tensors();
}

void Checkpoint::open_hct_files() {
  for (const fs::path& path : files_) {
    HctFile file(path);
    tensors_.push_back(file.tensor());
    hct_files_.emplace(tensors_.back().name, std::move(file));
  }
  sort_tensors();
}

void Checkpoint::open_onnx(const fs::path& path) {
  onnx_file_ = std::make_shared<onnx::OnnxFile>(path);
  files_ = onnx_file_->files();
  for (const auto& [name, weight] : onnx_file_->weights()) tensors_.push_back(weight.view);
}

const onnx::Weight* Checkpoint::weight_to_convert(const TensorView& tensor) const {
  if (!onnx_file_) return nullptr;
  const auto found = onnx_file_->weights().find(tensor.name);
  return found != onnx_file_->weights().end() && found->second.needs_conversion() ? &found->second : nullptr;
}

void Checkpoint::open_adapter(const fs::path& folder) {
  const PeftConfig config(folder);
  if (shards_.empty())
    config.fail("an adapter's base must be in safetensors or GGUF, unlike " + place_.string());
  const fs::path weights = config.weights_file();
  const Settings of_base = settings();
  merge_peft_adapter(config, shards_.emplace_back(weights), of_base, tensors_, derived_);
  files_.insert(files_.end(), {weights, folder / peft_config_file});
  place_ = adapter_folder_ = folder;
}

void Checkpoint::sort_tensors() {
  std::ranges::sort(tensors_, {}, &TensorView::name);
  if (const auto twin = std::ranges::adjacent_find(tensors_, {}, &TensorView::name); twin != tensors_.end())
    throw std::runtime_error(path_.string() + " has two tensors named '" + twin->name + "'");
}

const TensorView* Checkpoint::find(std::string_view name) const {
  const TensorView* tensor = find_tensor(tensors_, name);
  return tensor != nullptr ? tensor : find_tensor(tensors_, hct_name(name));
}

Bytes Checkpoint::read(const TensorView& tensor) const {
  if (is_from_base(tensor.name)) return base_->read(*base_->find(tensor.name));
  const TensorSource* source = derived_.find(tensor.name);
  return source != nullptr ? read_source(*source) : read_stored(tensor);
}

Bytes Checkpoint::read_source(const TensorSource& source) const {
  if (source.rows || source.is_transposed || !source.experts.empty()) return read_experts(source);
  if (!source.update && !source.scales) return read_stored(source.stored);
  in_hand_ = std::vector<std::byte>();
  TensorView weight = source.stored;
  if (source.scales) {
    weight = scaled_listing(source.stored, *source.scales);
    weight.bytes = in_hand_ = scaled_bytes(source.stored, *source.scales);
  }
  if (source.update) in_hand_ = source.update->added_to(weight);
  evict(source.stored.bytes);
  return in_hand_;
}

Bytes Checkpoint::read_stored(const TensorView& tensor) const {
  in_hand_ = std::vector<std::byte>();
  if (const auto file = hct_files_.find(tensor.name); file != hct_files_.end()) {
    in_hand_.reserve(file->second.size());
    file->second.decode([&](Bytes piece) { in_hand_.insert(in_hand_.end(), piece.begin(), piece.end()); });
    return in_hand_;
  }
  if (const onnx::Weight* weight = weight_to_convert(tensor)) {
    in_hand_ = weight->converted();
    evict(weight->source->bytes);
    return in_hand_;
  }
  if (int8_.holds(tensor)) {
    in_hand_ = int8_.rows_of(tensor, 0, tensor.shape[0]);
    evict(tensor.bytes);
    return in_hand_;
  }
  const auto in_file = gguf_names_.find(tensor.name);
  if (in_file == gguf_names_.end() || in_file->second.paired_rows == 0) return tensor.bytes;
  in_hand_ = reorder_rows(tensor, in_file->second.paired_rows, RowOrder::model);
  evict(tensor.bytes);
  return in_hand_;
}

void Checkpoint::read_in_pieces(const TensorView& tensor, const TakeBytes& take) const {
  if (is_from_base(tensor.name)) return base_->read_in_pieces(*base_->find(tensor.name), take);
  if (gguf_names_.contains(tensor.name) || derived_.find(tensor.name) != nullptr ||
      weight_to_convert(tensor) != nullptr)
    return take(read(tensor));
  if (const auto file = hct_files_.find(tensor.name); file != hct_files_.end())
    return file->second.decode(take);

  constexpr size_t piece_bytes = size_t{4} << 20;
  const size_t row_bytes = int8_.holds(tensor) ? tensor.bytes.size() / tensor.shape[0] : 1;
  const size_t step = std::max<size_t>(piece_bytes / row_bytes, 1) * row_bytes;
  for (size_t done = 0; done < tensor.bytes.size(); done += step) {
    const Bytes piece = tensor.bytes.subspan(done, std::min(step, tensor.bytes.size() - done));
    take(int8_.holds(tensor) ? int8_.rows_of(tensor, done / row_bytes, piece.size() / row_bytes) : piece);
    evict(piece);
  }
}

const TensorView& Checkpoint::require(std::string_view name, std::span<const int64_t> shape) const {
  const auto has_shape = [&](const TensorView& tensor) {
    // llama.cpp's tools drop the leading axes of extent 1 from the tensors that they write.
    std::span<const int64_t> wanted = shape;
    while (!parts_.empty() && wanted.size() > tensor.shape.size() && wanted[0] == 1)
      wanted = wanted.subspan(1);
    return std::ranges::equal(wanted, tensor.shape);
  };
  const TensorView* tensor = find(name);
  if (tensor != nullptr && has_shape(*tensor)) return *tensor;

  std::string quoted = "tensor '" + std::string(name) + "'";
  if (const auto in_file = gguf_names_.find(name);
      in_file != gguf_names_.end() && in_file->second.name != name)
    quoted = "tensor '" + in_file->second.name + "' for '" + std::string(name) + "'";
  if (tensor == nullptr && !hct_files_.empty()) quoted = hct_name(name) + ".hct for " + quoted;
  if (tensor == nullptr && path_.filename() == peft_weights_file)
    throw std::runtime_error(path_.string() +
                             " is only a PEFT adapter; name its folder, to apply it to its base");
  if (tensor == nullptr)
    throw std::runtime_error(path_.string() + " has no " + quoted + " (the model needs " + shape_text(shape) +
                             ")" + suggest(name, names_of(tensors_)));
  std::vector<TensorView> fitting;
  std::ranges::copy_if(tensors_, std::back_inserter(fitting), has_shape);
  const std::string suggestion = suggest(name, names_of(fitting));
  throw std::runtime_error(path_.string() + ": " + quoted + " has the shape " + shape_text(tensor->shape) +
                           ", but the model needs " + shape_text(shape) +
                           (suggestion.empty() ? "" : suggestion + " among those of that shape"));
}

std::optional<fs::path> Checkpoint::side_file(std::string_view name) const {
  // A tokenizer that was saved with an adapter replaces the base's as a whole.
  const bool is_adapters = !adapter_folder_.empty() && name != "config.json" &&
                           (is_listed(adapter_folder_ / name) ||
                            (is_listed(adapter_folder_ / "tokenizer.json") && !describes_model(name)));
  fs::path file = (is_adapters ? adapter_folder_ : files_.front().parent_path()) / name;
  return is_listed(file) ? std::optional(std::move(file)) : std::nullopt;
}

std::vector<fs::path> Checkpoint::side_places() const {
  std::vector<fs::path> places = base_ ? base_->side_places() : std::vector<fs::path>();
  for (const std::string_view name : checkpoint_text_files) {
    if (name != "config.json" || !is_trained_by_fhc()) places.push_back(files_.front().parent_path() / name);
    if (name != "config.json" && !adapter_folder_.empty()) places.push_back(adapter_folder_ / name);
  }
  if (std::error_code absent; fs::is_directory(path_, absent)) places.push_back(path_ / peft_config_file);
  return places;
}

bool Checkpoint::has_doubtful_config() const {
  if (base_) return base_->has_doubtful_config();
  if (shards_.empty() || files_ != std::vector{path_} || path_.filename() == "model.safetensors" ||
      !metadata().empty() || find(std::string(trained::file_prefix) + "config.json") != nullptr ||
      !text_file("config.json"))
    return false;
  const Settings stated = settings();
  return !stated.contains("model_type") && !stated.contains("architecture") &&
         !stated.contains("architectures.0");
}

std::optional<std::string> Checkpoint::stored_name(const TensorView& tensor) const {
  if (is_from_base(tensor.name)) return base_->stored_name(*base_->find(tensor.name));
  const TensorSource* source = derived_.find(tensor.name);
  if (source == nullptr) return tensor.name;
  return source->rows || source->is_transposed || !source->experts.empty()
             ? std::nullopt
             : std::optional(source->stored.name);
}

std::optional<std::string> Checkpoint::text_file(std::string_view name) const {
  if (adapter_) return adapter_->text_file(name, base_->text_file(name));
  if (onnx_file_ && name == "config.json")
    return nlohmann::json{{onnx::fingerprint_setting, onnx_file_->fingerprint()}}.dump();
  if (onnx_file_ && !side_file("tokenizer.json")) return std::nullopt;
  if (const GgufMetadata* metadata = gguf_metadata()) {
    if (name == "config.json")
      return nlohmann::json(gguf_settings(*metadata))
          .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    if (metadata->contains("tokenizer.ggml.tokens"))
      return name == gguf_vocabulary_file ? std::optional(gguf_vocabulary(*metadata)) : std::nullopt;
  }
  const std::string prefix(trained::file_prefix);
  if (const TensorView* carried = find(prefix + std::string(name)))
    return std::string(as_text(carried->bytes));
  const bool carries_tokenizer = find(prefix + "tokenizer.json") != nullptr ||
                                 find(prefix + std::string(gguf_vocabulary_file)) != nullptr;
  if (carries_tokenizer) return std::nullopt;
  if (base_) return base_->text_file(name);
  // A checkpoint that fhc trained records its own settings, and may lie in a folder of unrelated files. So a
  // config.json beside it is ignored, and other files count only together with a tokenizer.json.
  if (is_trained_by_fhc() && (name == "config.json" || !side_file("tokenizer.json"))) return std::nullopt;
  // Applications have files of this name too, which must not get into packed weights.
  if (name == "modules.json" && !side_file("tokenizer.json")) return std::nullopt;
  const std::optional<fs::path> file = side_file(name);
  return file ? std::optional(read_file(*file)) : std::nullopt;
}

Metadata Checkpoint::metadata() const {
  if (!shards_.empty()) return shards_.front().metadata();
  Metadata notes;
  if (const GgufMetadata* all = gguf_metadata())
    for (const auto& [key, value] : *all)
      if (key.starts_with("fhc.") && value.type() == GgufValue::Type::string)
        notes[key] = value.texts().front();
  return notes;
}

Settings Checkpoint::settings() const {
  if (base_) return base_->settings();
  const std::optional<std::string> config = text_file("config.json");
  if (!config) return {};
  const fs::path folder = files_.front().parent_path();
  Settings stated = parse_json_settings(*config, (folder / "config.json").string());
  const std::string name = "preprocessor_config.json";
  for (const auto& [key, value] :
       parse_json_settings(text_file(name).value_or("{}"), (folder / name).string()))
    // Older checkpoints of speech list thousands of numbers that follow from the other settings.
    if (!key.starts_with("mel_filters.")) stated.emplace("preprocessor." + key, value);
  return stated;
}

void Checkpoint::evict(Bytes part) const {
  for (const SafetensorsFile& shard : shards_) shard.file().evict(part);
  for (const GgufFile& each : parts_) each.file().evict(part);
  if (onnx_file_) onnx_file_->evict(part);
  if (base_) base_->evict(part);
}

} // namespace fh::io
