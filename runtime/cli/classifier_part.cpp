// The command `classify`, which prints a line for each picture.
#include "runtime/cli/parts.h"
#include "runtime/cli/weight_source.h"
#include "runtime/data/lines.h"
#include "runtime/pictures/image_preparer.h"
#include "runtime/support/reals.h"
#include "runtime/support/text_file.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace fh::host {
namespace {

using Labels = std::vector<std::string>;

/// Gives the names in transformers' `id2label`, or else in timm's `label_names`.
Labels labels_in_config(const io::Settings& config) {
  const std::string table = config.contains("id2label.0") ? "id2label." : "label_names.";
  Labels labels;
  for (auto at = config.find(table + "0"); at != config.end();
       at = config.find(table + std::to_string(labels.size())))
    labels.push_back(at->second);
  return labels;
}

Labels labels_in_file(const std::filesystem::path& file) {
  if (file.extension() == ".json") return labels_in_config(io::read_settings(file));
  std::string text = io::decode_text(io::read_file(file), file.string());
  text.erase(text.find_last_not_of("\r\n") + 1);
  Labels labels;
  for (std::string_view rest = text; !rest.empty();) labels.emplace_back(io::take_line(rest));
  return labels;
}

/// Gives no labels if nothing names the classes.
Labels labels_of(const Invocation& invocation, const ClassifyOptions& options, const WeightSource& source,
                 int64_t classes) {
  const auto own_classes = [](const training::Options& settings) { return settings.list("data.classes"); };
  Labels labels = own_classes(training::Options(invocation.model));
  if (!labels.empty() &&
      (source.is_untrained() || own_classes(training::Options(source.recorded_settings())).empty()))
    throw std::runtime_error("the weights were never trained on these classes; run `train`, and name its "
                             "checkpoint with --weights");
  if (options.labels) {
    labels = labels_in_file(*options.labels);
    if (std::ssize(labels) != classes)
      throw std::runtime_error(options.labels->string() + " names " + std::to_string(labels.size()) +
                               " classes, but the model has " + std::to_string(classes));
  }
  if (labels.empty())
    labels = labels_in_config(
        io::parse_json_settings(source.text_file("config.json").value_or("{}"), "config.json"));
  if (std::ssize(labels) != classes) labels.clear();
  return labels;
}

int64_t class_count(const fh_entry& entry) {
  const fh_tensor* logits = find_named(outputs_of(entry), "logits");
  if (logits == nullptr || logits->dtype != FH_F32 || logits->rank != 2 || logits->shape[1].term_count != 0)
    throw std::runtime_error("the entry 'classify' must have the output 'logits', f32[batch, classes]");
  return logits->shape[1].constant;
}

struct Guess {
  size_t index;
  double probability;
};

std::vector<Guess> likeliest_classes(std::span<const float> logits, int64_t count) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    throw std::runtime_error("the model's logits are not finite");
  const double greatest = std::ranges::max(logits);
  std::vector<Guess> guesses;
  guesses.reserve(logits.size());
  double total = 0;
  for (const float logit : logits)
    total += guesses.emplace_back(Guess{guesses.size(), std::exp(logit - greatest)}).probability;
  std::ranges::sort(guesses, {},
                    [](const Guess& guess) { return std::pair(-guess.probability, guess.index); });
  guesses.resize(std::min<size_t>(guesses.size(), count));
  for (Guess& guess : guesses) guess.probability /= total;
  return guesses;
}

/// A tab or a line break in a name would shift the columns.
std::string as_field(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

std::string text_line(const std::string& file, std::span<const Guess> guesses, const Labels& labels) {
  std::string line;
  for (const Guess& guess : guesses)
    line += std::to_string(guess.index) + '\t' + io::rounded_text(guess.probability, 4) + '\t' +
            (labels.empty() ? "" : as_field(labels[guess.index])) + '\t';
  return line + as_field(file) + '\n';
}

std::string json_line(const std::string& file, std::span<const Guess> guesses, const Labels& labels) {
  nlohmann::ordered_json line = {{"file", file}, {"classes", nlohmann::ordered_json::array()}};
  for (const Guess& guess : guesses) {
    line["classes"].push_back({{"index", guess.index}, {"probability", guess.probability}});
    if (!labels.empty()) line["classes"].back()["label"] = labels[guess.index];
  }
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

} // namespace

void classify(const Invocation& invocation, const ClassifyOptions& options) {
  const ImagePreparer preparer(invocation.model);
  const fh_entry& entry = require_entry(invocation.model, "classify");
  const WeightSource source(invocation);
  if (source.is_untrained())
    throw std::runtime_error("the weights were never trained; name a checkpoint with --weights");
  const Labels labels = labels_of(invocation, options, source, class_count(entry));
  std::optional<Session> session;
  for (const std::string& file : options.files) {
    // The picture comes first, so that a bad one is refused before any weights are packed.
    const io::Picture picture = preparer.read(file);
    if (!session) session.emplace(source.open_session());
    Tensor image = preparer.prepare(*session, picture);
    image.name = "images";
    image.shape.insert(image.shape.begin(), 1);
    const std::vector<Tensor> outputs = session->call(entry.name, {image.view()});
    const std::vector<Guess> guesses =
        likeliest_classes(find_named(std::span(outputs), "logits")->values<float>(), options.top);
    invocation.print(options.json ? json_line(file, guesses, labels) : text_line(file, guesses, labels));
  }
}

const ClassifierPart fh_classifier_part = {classify};

} // namespace fh::host
