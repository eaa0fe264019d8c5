#include "runtime/cli/parts.h"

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

const SeriesPart& series_part() { return linked(&fh_series_part, "the model is not of a series"); }

const TrainingPart& training_part() {
  return linked(&fh_training_part, "the model has no entry 'train' and no entry 'predict'");
}

} // namespace fh::host
