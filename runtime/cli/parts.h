// The optional parts of a program. The rest reaches them only through these tables, whose symbols are weak,
// so a part is linked only if fhc asks the linker for it. A forecaster then holds no tokenizer, and a
// language model no CSV reader. compiler/driver/program/parts.cpp chooses them.
#pragma once

#include "runtime/cli/commands.h"
#include "runtime/data/text_data.h"
#include "runtime/train/predictions.h"

namespace fh::host {

struct TextPart {
  decltype(host::generate)* generate;
  decltype(host::chat)* chat;
  decltype(host::tokenize)* tokenize;
  decltype(host::perplexity)* perplexity;
  std::unique_ptr<training::Dataset> (*open_data)(const training::DataRequest& request,
                                                  const training::TextFiles& tokenizer);
};

struct EncoderPart {
  decltype(host::embed)* embed;
  decltype(host::score)* score;
};

struct ClassifierPart {
  decltype(host::classify)* classify;
};

struct SpeechPart {
  decltype(host::transcribe)* transcribe;
  decltype(host::transcription_of)* transcription_of;
};

struct ServingPart {
  decltype(host::serve)* serve;
};

/// Reads series, a table or a folder of pictures, and presents the predictions for them as CSV.
struct CsvPart {
  template <class Data, class Presented>
  static constexpr CsvPart of() noexcept {
    return {[](const training::DataRequest& request) -> std::unique_ptr<training::Dataset> {
              return std::make_unique<Data>(request);
            },
            [](const training::Dataset& data, training::Part part,
               const Tensor& prediction) -> std::unique_ptr<training::Predictions> {
              return std::make_unique<Presented>(static_cast<const Data&>(data), part, prediction);
            }};
  }

  std::unique_ptr<training::Dataset> (*open_data)(const training::DataRequest& request);
  /// `data` must have come from `open_data`.
  std::unique_ptr<training::Predictions> (*present)(const training::Dataset& data, training::Part part,
                                                    const Tensor& prediction);
};

struct TrainingPart {
  decltype(host::train)* train;
  decltype(host::predict)* predict;
};

extern "C" {
[[gnu::weak]] extern const TextPart fh_text_part;
[[gnu::weak]] extern const EncoderPart fh_encoder_part;
[[gnu::weak]] extern const ClassifierPart fh_classifier_part;
[[gnu::weak]] extern const SpeechPart fh_speech_part;
[[gnu::weak]] extern const ServingPart fh_serving_part;
[[gnu::weak]] extern const CsvPart fh_series_part;
[[gnu::weak]] extern const CsvPart fh_table_part;
[[gnu::weak]] extern const CsvPart fh_image_data_part;
[[gnu::weak]] extern const TrainingPart fh_training_part;
}

/// Each throws, with what the model lacks, if the program does not have the part.
const TextPart& text_part();
const EncoderPart& encoder_part();
const ClassifierPart& classifier_part();
const SpeechPart& speech_part();
const ServingPart& serving_part();
const CsvPart& csv_part(training::Kind kind);
const TrainingPart& training_part();

/// Only a text needs the tokenizer.
std::unique_ptr<training::Dataset> open_data(training::Kind kind, const training::DataRequest& request,
                                             const training::TextFiles& tokenizer);

} // namespace fh::host
