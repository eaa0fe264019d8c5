#include "runtime/checkpoints/tensor_file.h"
#include "runtime/cli/parts.h"
#include "runtime/cli/weight_source.h"
#include "runtime/data/batches.h"
#include "runtime/data/tensor_data.h"
#include "runtime/data/text_data.h"
#include "runtime/support/atomic_file.h"
#include "runtime/train/forecast.h"

namespace fh::host {
namespace {

using namespace training;

/// A forecaster whose only parameters are its scaling, such as a moving average, needs no training.
bool needs_training(const fh_model& model) {
  return std::ranges::any_of(parameters_of(model), [](const fh_parameter& parameter) {
    return !std::string_view(parameter.tensor.name).starts_with("scaling.");
  });
}

class Predictor {
public:
  Predictor(const Invocation& invocation, const PredictOptions& command)
      : invocation_(invocation), command_(command), entry_(require_entry(invocation.model, "predict")),
        options_(invocation.model), source_(invocation), part_(command.test ? Part::test : Part::query) {}

  void run() const {
    const Kind kind = kind_of(options_, entry_);
    if (kind == Kind::series) {
      forecast();
      return;
    }
    if (command_.tensors || command_.plot)
      throw UsageError("--tensors and --plot are for a model of a series");
    if (!command_.out) throw UsageError("--out is required, as the predictions are tensors");
    if (kind == Kind::tensors) {
      write_tensors(*command_.out, outputs_for(TensorData(command_.data, entry_, options_, command_.test)));
      return;
    }
    // Weights with no checkpoint have no tokenizer, so their tokens are taken to be bytes.
    const TextFiles tokenizer =
        source_.has_checkpoint()
            ? tokenizer_files(std::bind_front(&WeightSource::text_file, &source_), "the checkpoint")
            : tokenizer_of(std::nullopt);
    write_tensors(*command_.out,
                  outputs_for(*text_part().open_data(command_.data, tokenizer, invocation_.model, entry_,
                                                     options_, command_.test)));
  }

private:
  std::vector<Tensor> outputs_for(const Dataset& data, std::optional<std::string_view> only = {}) const {
    Batches batches(invocation_.model, entry_, data);
    if (data.count(part_) == 0)
      throw std::runtime_error("the test part of " + command_.data.string() +
                               " has no example (see data.split)");
    if (needs_training(invocation_.model) && source_.is_untrained())
      throw std::runtime_error(
          "the weights were never trained; run `train`, and name its checkpoint with --weights");
    Session session = source_.open_session();
    return batches.outputs_for(session, part_, only);
  }

  void forecast() const {
    const std::unique_ptr<SeriesData> series = series_part().open_data(
        command_.data, entry_, options_, command_.test, std::bind_front(&Invocation::note, &invocation_));
    const SeriesData& data = *series;
    Forecasts::check(invocation_.model, entry_, data.layout());
    const std::vector<Tensor> outputs =
        command_.tensors ? outputs_for(data) : outputs_for(data, "prediction");
    const Tensor& prediction = *find_named(std::span(outputs), "prediction");
    if (fh_find_not_finite(prediction.bytes.data(), prediction.dtype, io::element_count(prediction.shape)) >=
        0)
      throw std::runtime_error("the forecast holds NaN or infinity");

    const Forecasts forecasts(data, part_, prediction);
    if (command_.tensors) write_tensors(*command_.tensors, outputs);
    if (command_.plot) io::write_file(*command_.plot, forecasts.svg());
    if (command_.out) {
      io::AtomicFile file(*command_.out);
      forecasts.write_csv([&](std::string_view text) { file.append(text); });
      file.commit();
      if (command_.test) invocation_.print(forecasts.scores());
    } else {
      forecasts.write_csv(std::bind_front(&Invocation::print, &invocation_));
    }
  }

  const Invocation& invocation_;
  const PredictOptions& command_;
  const fh_entry& entry_;
  Options options_;
  WeightSource source_;
  Part part_;
};

} // namespace

void predict(const Invocation& invocation, const PredictOptions& options) {
  Predictor(invocation, options).run();
}

} // namespace fh::host
