#include "runtime/cli/parts.h"

#include "runtime/data/tensor_data.h"

namespace fh::host {
namespace {

template <class Part>
const Part& linked(const Part* part, const char* otherwise) {
  if (part == nullptr) throw std::runtime_error(otherwise);
  return *part;
}

} // namespace

const TextPart& text_part() {
  return linked(&fh_text_part, "this command needs a language model, but the model has no entry 'next', nor "
                               "any other that takes tokens");
}

const EncoderPart& encoder_part() {
  return linked(&fh_encoder_part, "this command needs an encoder of text, but the model has no entry 'embed' "
                                  "or 'score' that takes tokens");
}

const ClassifierPart& classifier_part() {
  return linked(&fh_classifier_part,
                "this command needs a model of pictures, but the model has no entry 'prepare_image'");
}

const SpeechPart& speech_part() {
  return linked(&fh_speech_part, "this command needs a model of speech, but the model lacks the entry "
                                 "'spectrogram' or 'encode_source'");
}

const ServingPart& serving_part() {
  return linked(
      &fh_serving_part,
      "this command needs a language model, but the model has no entry 'next', or is an encoder-decoder");
}

const CsvPart& csv_part(training::Kind kind) {
  if (kind == training::Kind::images) return linked(&fh_image_data_part, "the model reads no pictures");
  return linked(kind == training::Kind::series ? &fh_series_part : &fh_table_part,
                "the model reads no CSV file");
}

const TrainingPart& training_part() {
  return linked(&fh_training_part, "the model has no entry 'train' and no entry 'predict'");
}

std::unique_ptr<training::Dataset> open_data(training::Kind kind, const training::DataRequest& request,
                                             const training::TextFiles& tokenizer) {
  if (kind == training::Kind::text) return text_part().open_data(request, tokenizer);
  if (kind != training::Kind::tensors) return csv_part(kind).open_data(request);
  if (request.path.extension() == ".csv")
    throw std::runtime_error("the model takes tensors from a safetensors file; to read " +
                             request.path.string() +
                             ", build it with the settings data.label or data.targets");
  if (&fh_classifier_part != nullptr && std::filesystem::is_directory(request.path))
    throw std::runtime_error(
        "the model takes tensors from a safetensors file; to read pictures, build it with --data " +
        request.path.string());
  return std::make_unique<training::TensorData>(request);
}

} // namespace fh::host
