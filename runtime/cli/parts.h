// The optional parts of a program. The rest reaches them only through these tables, whose symbols are weak,
// so a part is linked only if fhc asks the linker for it. A forecaster then holds no tokenizer, and a
// language model no CSV reader. compiler/driver/program/parts.cpp chooses them.
#pragma once

#include "runtime/cli/commands.h"
#include "runtime/data/series_data.h"
#include "runtime/data/text_data.h"

namespace fh::host {

struct TextPart {
  decltype(host::generate)* generate;
  decltype(host::chat)* chat;
  decltype(host::tokenize)* tokenize;
  decltype(host::perplexity)* perplexity;
  std::unique_ptr<training::Dataset> (*open_data)(const std::filesystem::path& path,
                                                  const training::TextFiles& tokenizer, const fh_model& model,
                                                  const fh_entry& entry, const training::Options& options,
                                                  bool split);
};

struct SeriesPart {
  std::unique_ptr<training::SeriesData> (*open_data)(const std::filesystem::path& path, const fh_entry& entry,
                                                     const training::Options& options, bool split,
                                                     const training::Note& note);
};

struct TrainingPart {
  decltype(host::train)* train;
  decltype(host::predict)* predict;
};

extern "C" {
[[gnu::weak]] extern const TextPart fh_text_part;
[[gnu::weak]] extern const SeriesPart fh_series_part;
[[gnu::weak]] extern const TrainingPart fh_training_part;
}

/// Each throws, with what the model lacks, if the program does not have the part.
const TextPart& text_part();
const SeriesPart& series_part();
const TrainingPart& training_part();

} // namespace fh::host
