#include "runtime/checkpoints/tensor_file.h"
#include "runtime/cli/parts.h"
#include "runtime/cli/weight_source.h"
#include "runtime/data/batches.h"
#include "runtime/data/tensor_data.h"
#include "runtime/support/atomic_file.h"

#include <algorithm>
#include <cstring>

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
        options_(invocation.model), source_(invocation), part_(command.test ? Part::test : Part::query),
        kind_(kind_of(options_, required_input_names(entry_))) {
    const io::Settings recorded = source_.recorded_settings();
    options_.adopt_changes(recorded);
    options_.adopt_split(recorded);
    for (const std::string& assignment : command.assignments) options_.assign(assignment, "data.");
  }

  void run() const {
    const bool writes_csv = kind_ == Kind::series || kind_ == Kind::table || kind_ == Kind::images;
    if (command_.plot && kind_ != Kind::series) throw UsageError("--plot is for a model of a series");
    if (!writes_csv && (command_.tensors || command_.scores))
      throw UsageError("--tensors and --scores are for a model of a series, a table or pictures");
    if (!writes_csv && !command_.out) throw UsageError("--out is required, as the predictions are tensors");
    if (needs_training(invocation_.model) && source_.is_untrained())
      throw std::runtime_error(
          "the weights were never trained; run `train`, and name its checkpoint with --weights");

    const std::unique_ptr<Dataset> data =
        open_data(kind_,
                  {command_.data, invocation_.model, entry_, options_, part_,
                   Fitted(source_.recorded_settings(),
                          command_.test ? source_.text_file(Fitted::examples_file) : std::nullopt),
                   std::bind_front(&Invocation::note, &invocation_)},
                  tokenizer());
    if (writes_csv) return write_csv(*data);
    std::vector<Tensor> outputs = outputs_for(*data);
    if (kind_ == Kind::tensors && command_.test)
      outputs.push_back(test_rows(static_cast<const TensorData&>(*data)));
    write_tensors(*command_.out, outputs);
  }

private:
  TextFiles tokenizer() const {
    if (kind_ != Kind::text) return {};
    // Weights with no checkpoint have no tokenizer, so their tokens are taken to be bytes.
    if (!source_.has_checkpoint()) return tokenizer_of(std::nullopt);
    return tokenizer_files(std::bind_front(&WeightSource::text_file, &source_), "the checkpoint");
  }

  /// The test part is scattered through the file, so this says which rows the outputs are for.
  static Tensor test_rows(const TensorData& data) {
    const std::vector<int64_t>& rows = data.rows(Part::test);
    const fh_extent count{.text = "", .constant = std::ssize(rows)};
    Tensor tensor({"test_rows", FH_I64, 1, &count}, {});
    std::memcpy(tensor.bytes.data(), rows.data(), tensor.bytes.size());
    return tensor;
  }

  std::vector<Tensor> outputs_for(Dataset& data, std::optional<std::string_view> only = {}) const {
    Batches batches(invocation_.model, entry_, data);
    if (data.count(part_) == 0)
      throw std::runtime_error("the test part of " + command_.data.string() +
                               " has no example (see data.split)");
    Session session = source_.open_session();
    data.compute_with(session);
    return batches.outputs_for(session, part_, only);
  }

  void write_csv(Dataset& data) const {
    require_prediction(invocation_.model, entry_, *data.prediction_shape());
    const std::vector<Tensor> outputs =
        command_.tensors ? outputs_for(data) : outputs_for(data, "prediction");
    const Tensor& prediction = *find_named(std::span(outputs), "prediction");
    if (fh_find_not_finite(prediction.bytes.data(), prediction.dtype, io::element_count(prediction.shape)) >=
        0)
      throw std::runtime_error("the prediction holds NaN or infinity");

    const std::unique_ptr<Predictions> predictions = csv_part(kind_).present(data, part_, prediction);
    if (command_.tensors) write_tensors(*command_.tensors, outputs);
    if (command_.plot) io::write_file(*command_.plot, *predictions->svg());
    const Scores scores =
        command_.test && (command_.scores || command_.out) ? predictions->scores() : Scores();
    if (command_.scores) io::write_file(*command_.scores, scores.csv);
    if (!command_.out) return predictions->write_csv(std::bind_front(&Invocation::print, &invocation_));
    io::AtomicFile file(*command_.out);
    predictions->write_csv([&](std::string_view text) { file.append(text); });
    file.commit();
    invocation_.print(scores.summary);
  }

  const Invocation& invocation_;
  const PredictOptions& command_;
  const fh_entry& entry_;
  Options options_;
  WeightSource source_;
  Part part_;
  Kind kind_;
};

} // namespace

void predict(const Invocation& invocation, const PredictOptions& options) {
  Predictor(invocation, options).run();
}

} // namespace fh::host
