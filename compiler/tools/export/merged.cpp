// Writes a checkpoint with its adapters added to its weights, one tensor at a time.
#include "compiler/tools/export/tuned_model.h"
#include "fh/formats/formats.h"
#include "runtime/quantize/checkpoint_text.h"
#include "runtime/support/atomic_file.h"
#include "runtime/support/reals.h"

#include <iostream>
#include <set>

namespace fhc {
namespace {

namespace fs = std::filesystem;
namespace io = fh::io;

/// Gives a tuned model's tensors. One that is adapted or quantized becomes f32.
class MergedTensors {
public:
  explicit MergedTensors(const TunedModel& model) : checkpoint_(model.checkpoint) {
    for (const io::TensorView& tensor : checkpoint_.tensors())
      if (!tensor.name.starts_with(io::trained::prefix) && !io::is_adapter_matrix(tensor.name) &&
          tensor.name != io::adapter_scale_name)
        sources_[tensor.name] = {&tensor, layer_of(tensor.name)};
    // An adapter of a tied head changes only the head, which then needs a matrix of its own.
    for (const io::TensorRule& rule : model.spelling.names.rules) {
      const auto embedding = sources_.find(rule.name);
      if (rule.kind != "tie" || embedding == sources_.end()) continue;
      std::string layer = std::exchange(embedding->second.layer, "");
      if (layer.empty()) layer = layer_of(rule.pattern);
      if (!layer.empty()) sources_[rule.pattern] = {embedding->second.tensor, layer};
    }
    // GPT-2 stores its layers as [inputs, outputs], and only a square one does not show that.
    has_inputs_first_ = io::Settings(checkpoint_.settings())["model_type"] == "gpt2";
  }

  std::vector<io::TensorView> listing() const {
    std::vector<io::TensorView> tensors;
    tensors.reserve(sources_.size());
    for (const auto& [name, source] : sources_)
      tensors.push_back({name, source.changes() ? "f32" : source.tensor->type, source.tensor->shape, {}});
    return tensors;
  }

  bool changes(const std::string& name) const { return sources_.at(name).changes(); }

  /// The bytes last until the next call.
  io::Bytes read(const std::string& name) {
    const Source& source = sources_.at(name);
    const io::TensorView stored = checkpoint_.loaded(*source.tensor);
    if (!source.changes()) return stored.bytes;
    values_.resize(io::element_count(stored.shape));
    if (const fh::Format* format = fh::formats::named(stored.type))
      fh::quantize::Encoder(*format).decode(stored.bytes, format->row_length(stored.shape), values_);
    else
      io::convert_reals(stored.bytes, *io::find_dtype(stored.type),
                        std::as_writable_bytes(std::span(values_)), FH_F32);
    checkpoint_.evict(source.tensor->bytes);
    if (!source.layer.empty()) add_adapter(source);
    return std::as_bytes(std::span(values_));
  }

private:
  struct Source {
    bool changes() const { return !layer.empty() || fh::formats::named(tensor->type) != nullptr; }

    const io::TensorView* tensor;
    std::string layer; ///< whose adapter it has; empty for none
  };

  std::string layer_of(const std::string& weight) const {
    const std::string layer = weight.substr(0, weight.rfind('.'));
    return weight.ends_with(".weight") &&
                   checkpoint_.find(layer + std::string(io::adapter_a_suffix)) != nullptr
               ? layer
               : "";
  }

  void add_adapter(const Source& source) {
    const io::Shape& shape = source.tensor->shape;
    const int64_t experts = shape.size() == 3 ? shape[0] : 1;
    const auto of_expert = [&](const io::TensorView& stack, int64_t number) {
      const size_t bytes = stack.bytes.size() / experts;
      return io::TensorView{stack.name,
                            stack.type,
                            {stack.shape.end() - 2, stack.shape.end()},
                            stack.bytes.subspan(number * bytes, bytes)};
    };
    const auto unmergeable = [&](const std::string& reason) {
      return std::runtime_error("the adapter of '" + source.layer + "' cannot be merged: " + reason);
    };
    const io::TensorView* scale = checkpoint_.find(io::adapter_scale_name);
    if (scale == nullptr || scale->type != "f32" || scale->bytes.empty())
      throw unmergeable("the checkpoint has no f32 '" + std::string(io::adapter_scale_name) + "'");
    const auto factor = [&](std::string_view suffix) {
      const std::string name = source.layer + std::string(suffix);
      const io::TensorView* matrix = checkpoint_.find(name);
      if (matrix == nullptr || !io::find_dtype(matrix->type) || shape.size() < 2 ||
          matrix->shape.size() != shape.size() || (shape.size() == 3 && matrix->shape[0] != experts))
        throw unmergeable("'" + name + "' is missing, or does not suit the weight");
      return *matrix;
    };
    const io::TensorView a = factor(io::adapter_a_suffix), b = factor(io::adapter_b_suffix);
    const io::TensorView weights{source.layer, "f32", shape, std::as_bytes(std::span(values_))};
    for (int64_t number = 0; number < experts; ++number) {
      const io::TensorView weight = of_expert(weights, number);
      io::LowRankUpdate update{of_expert(a, number), of_expert(b, number),
                               io::load_real(scale->bytes, FH_F32), has_inputs_first_};
      if (!update.fits(weight.shape)) update.is_transposed = !update.is_transposed;
      if (!update.fits(weight.shape)) throw unmergeable("its matrices do not multiply to the weight's shape");
      const std::vector<std::byte> sum = update.added_to(weight);
      std::memcpy(&values_[number * values_.size() / experts], sum.data(), sum.size());
    }
  }

  const io::Checkpoint& checkpoint_;
  std::map<std::string, Source> sources_;
  bool has_inputs_first_ = false;
  std::vector<float> values_;
};

/// Gives the metadata of the file, and the tensors that the checkpoint does not supply.
fh::quantize::GgufContents gguf_frame(TunedModel& model) {
  if (const io::GgufMetadata* metadata = model.base().gguf_metadata()) return {*metadata, {}};
  if (model.spelling.metadata.empty())
    throw std::runtime_error(model.options.model.source.string() +
                             " does not say how GGUF spells it; export it as safetensors");
  GgufSpelling spelling = model.spelling;
  std::erase_if(spelling.names.in_gguf,
                [](const auto& row) { return row.second.name != fh::quantize::gguf_embedding; });
  fh::quantize::GgufContents contents{as_spelled(model.checkpoint, spelling).metadata, {}};
  for (const auto& [name, values] : model.spelling.supplied)
    contents.tensors.push_back({{name, "f32", {std::ssize(values)}, std::as_bytes(std::span(values))}});
  return contents;
}

void write_merged_gguf(TunedModel& model) {
  const ExportOptions& options = model.options;
  fh::quantize::GgufContents contents = gguf_frame(model);
  const bool is_from_gguf = model.base().gguf_metadata() != nullptr;
  io::GgufNames names = model.spelling.names.in_gguf;
  MergedTensors merged(model);
  for (io::TensorView tensor : merged.listing()) {
    const std::string own = tensor.name;
    if (own == "lm_head.weight" && merged.changes(own))
      names.try_emplace(own, std::string(fh::quantize::gguf_output));
    if (!names.contains(own) && !is_from_gguf) continue;
    const io::GgufName place = names.try_emplace(own, own).first->second;
    tensor.name = place.name;
    // llama.cpp's tools leave a tensor in f32 only if its kernels need that, so such a tensor stays f32.
    const bool stays = is_from_gguf && tensor.type == "f32" && !merged.changes(own);
    contents.tensors.push_back(
        {tensor, place.paired_rows, [&merged, own] { return merged.read(own); }, stays});
  }
  fh::quantize::GgufOptions types{.threads = options.threads};
  if (const fh::Format* format = fh::formats::named(options.type.empty() ? "q8_0" : options.type))
    types = {*format, output_format_for(*format), options.threads};
  const std::string summary = fh::quantize::summary_of(
      fh::quantize::write_gguf_file(options.output, contents, model.checkpoint, types));
  if (!summary.empty()) std::cerr << "fhc: " << summary << '\n';
}

/// A tensor gets the name that it has in the base's safetensors, or else the model's. The result pairs that
/// with the tensor's name in the model.
std::vector<std::pair<io::TensorView, std::string>> named_for_safetensors(const TunedModel& model,
                                                                          const MergedTensors& merged) {
  const bool is_from_gguf = model.base().gguf_metadata() != nullptr;
  const bool is_converted =
      llvm::any_of(model.spelling.names.rules, [](const auto& rule) { return rule.kind == "converted"; });
  std::vector<std::pair<io::TensorView, std::string>> tensors;
  for (io::TensorView tensor : merged.listing()) {
    const std::string own = tensor.name;
    if (is_from_gguf && (is_converted || tensor.shape.size() > 2))
      throw std::runtime_error("the base's tensors were converted for GGUF, and transformers could not read "
                               "them; name the output .gguf");
    if (is_from_gguf && own.starts_with("rope_")) continue;
    const io::TensorView* listed = model.checkpoint.find(own);
    const std::optional<std::string> stored =
        listed != nullptr && !is_from_gguf ? model.checkpoint.stored_name(*listed) : own;
    if (!stored && merged.changes(own))
      throw std::runtime_error(
          "'" + own +
          "' lies otherwise in the base's safetensors, so it cannot be merged there; name the output .gguf");
    if (!stored) continue;
    tensor.name = *stored;
    tensors.emplace_back(std::move(tensor), own);
  }
  return tensors;
}

/// Lists the tensors of the base's files from which the model's are put together, as its experts are.
std::vector<io::TensorView> parts_of_stacks(const TunedModel& model, const io::Checkpoint& plain_base,
                                            const std::set<std::string>& written) {
  if (llvm::all_of(model.checkpoint.tensors(), [&](const io::TensorView& tensor) {
        return model.checkpoint.stored_name(tensor).has_value();
      }))
    return {};
  std::vector<io::TensorView> parts;
  for (const io::TensorView& tensor : plain_base.tensors()) {
    if (written.contains(tensor.name) || tensor.name.starts_with(io::trained::prefix)) continue;
    if (fh::formats::named(tensor.type) != nullptr)
      throw std::runtime_error("the base has '" + tensor.name + "' as " + tensor.type +
                               ", which cannot be copied; export the adapter --as peft");
    parts.push_back(tensor);
  }
  return parts;
}

/// A lone file carries the configuration and the tokenizer inside it, and a folder has them beside it.
void write_merged_safetensors(TunedModel& model) {
  const fs::path& output = model.options.output;
  const bool is_folder = output.extension() != ".safetensors";
  const bool is_from_gguf = model.base().gguf_metadata() != nullptr;
  const fs::path path = is_folder ? output / "model.safetensors" : output;
  MergedTensors merged(model);
  std::vector<io::TensorView> tensors;
  std::vector<std::function<io::Bytes()>> readers;
  std::set<std::string> written;
  for (const auto& [tensor, own] : named_for_safetensors(model, merged)) {
    tensors.push_back(tensor);
    written.insert(tensor.name);
    readers.emplace_back([&merged, own = own] { return merged.read(own); });
  }
  const io::Checkpoint plain_base = io::Checkpoint::unverified(model.base().place());
  for (const io::TensorView& part : parts_of_stacks(model, plain_base, written)) {
    tensors.push_back(part);
    readers.emplace_back([&plain_base, part] { return plain_base.read(part); });
  }
  const fh::quantize::TextFiles texts =
      is_from_gguf ? fh::quantize::TextFiles() : fh::quantize::text_files_of(model.checkpoint);
  for (const auto& [name, contents] : texts) {
    if (is_folder) {
      model.files.writes(output / name);
      continue;
    }
    tensors.push_back(
        {std::string(io::trained::file_prefix) + name, "u8", {std::ssize(contents)}, io::as_bytes(contents)});
    readers.emplace_back([bytes = tensors.back().bytes] { return bytes; });
  }
  if (is_folder) model.files.writes(path);
  model.files.check();

  // The settings of the run would make a build ask for adapters again.
  io::Metadata metadata =
      is_from_gguf
          ? io::Metadata()
          : io::metadata_of_copy(model.checkpoint.base() != nullptr ? model.base() : model.checkpoint);
  metadata["format"] = "pt";
  if (is_folder) io::create_folders(output);
  io::AtomicFile file(path);
  std::vector<size_t> order;
  file.append(io::safetensors_head(path, tensors, metadata, order));
  for (const size_t index : order) file.append(readers[index]());
  if (is_folder)
    for (const auto& [name, contents] : texts) {
      io::create_folders((output / name).parent_path());
      io::write_file(output / name, contents);
    }
  file.commit();
  if (is_from_gguf)
    std::cerr << "fhc: the base is a GGUF file, so put the model's own config.json and tokenizer beside the "
                 "tensors\n";
}

} // namespace

void write_merged(TunedModel& model) {
  (model.options.output.extension() == ".gguf" ? write_merged_gguf : write_merged_safetensors)(model);
}

} // namespace fhc
