#include "tests/runtime/train/toy_trainee.h"

#include "runtime/settings/command_settings.h"
#include "tests/runtime/core/tables.h"

#include <array>
#include <cmath>

namespace fh::test {

std::function<float(int64_t)> toy_disturbance;

namespace {

template <class T = float>
const T* input(const fh_frame* frame, int index) {
  return static_cast<const T*>(frame->inputs[index]);
}
float* output(const fh_frame* frame, int index) { return static_cast<float*>(frame->outputs[index]); }

template <void (*Body)(const fh_frame*)>
void as_one_task(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, 1, [&](int64_t) { Body(frame); });
}

constexpr int64_t batch_size = 0;
constexpr fh_extent batch = sum_of<batch_size>("batch");
constexpr fh_tensor figures[]{{"loss", FH_F32}, {"rate", FH_F32}, {"gradient_norm", FH_F32}};

namespace forecaster {

using Matrix = std::array<float, 12>;
struct Weights {
  Matrix weight;
  std::array<float, 2> mean, deviation;
};
struct State {
  Matrix weight, velocity;
  int64_t step;
};
constexpr float rate = 0.02F;

const Weights& weights_of(const fh_frame* frame) { return *static_cast<const Weights*>(frame->weights); }
State& state_of(const fh_frame* frame) { return *static_cast<State*>(frame->state); }

float scaled_past(const fh_frame* frame, int64_t row, int64_t i) {
  return (input(frame, 0)[row * 6 + i] - weights_of(frame).mean[i % 2]) / weights_of(frame).deviation[i % 2];
}

/// Element `i` of the scaled forecasts.
float forecast(const fh_frame* frame, int64_t i) {
  float sum = 0;
  for (int64_t k = 0; k < 6; ++k) sum += state_of(frame).weight[i % 2 * 6 + k] * scaled_past(frame, i / 2, k);
  return sum;
}

float loss_of(const fh_frame* frame, Matrix& gradient) {
  const int64_t count = frame->sizes[batch_size] * 2;
  float loss = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float error = forecast(frame, i) -
                        (input(frame, 1)[i] - weights_of(frame).mean[0]) / weights_of(frame).deviation[0];
    loss += error * error / static_cast<float>(count);
    for (int64_t k = 0; k < 6; ++k)
      gradient[i % 2 * 6 + k] += 2 * error * scaled_past(frame, i / 2, k) / static_cast<float>(count);
  }
  return loss;
}

void train(const fh_frame* frame) {
  State& state = state_of(frame);
  Matrix gradient{};
  const float loss = loss_of(frame, gradient) + (toy_disturbance ? toy_disturbance(state.step + 1) : 0);
  float norm = 0;
  for (const float element : gradient) norm = std::hypot(norm, element);
  *output(frame, 0) = loss;
  *output(frame, 1) = rate;
  *output(frame, 2) = norm;
  if (!std::isfinite(loss)) return;
  ++state.step;
  for (size_t i = 0; i < gradient.size(); ++i) {
    state.velocity[i] = state.velocity[i] / 2 + gradient[i];
    state.weight[i] -= rate * state.velocity[i];
  }
}

void evaluate(const fh_frame* frame) {
  Matrix unused{};
  *output(frame, 0) = loss_of(frame, unused);
}

void predict(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, frame->sizes[batch_size] * 2, [&](int64_t i) {
    output(frame, 0)[i] = forecast(frame, i) * weights_of(frame).deviation[0] + weights_of(frame).mean[0];
  });
}

void predict_band(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, frame->sizes[batch_size] * 4, [&](int64_t i) {
    const int64_t row = i / 4 * 5 + 3 + i / 2 % 2;
    const auto category = static_cast<float>(input<int32_t>(frame, 1)[row]);
    output(frame, 0)[i] = input(frame, 0)[i / 4 * 6 + 4] + (i % 2 == 0 ? -category : category);
  });
}

constexpr fh_size any_batch{"batch", 1, 4}, full_batch{"batch", 4, 4};
constexpr fh_extent past_shape[]{batch, fixed(3), fixed(2)}, known_shape[]{batch, fixed(5), fixed(1)};
constexpr fh_extent future_shape[]{batch, fixed(2), fixed(1), fixed(2)}, matrix_shape[]{fixed(2), fixed(6)};
constexpr fh_tensor past{"past", FH_F32, 3, past_shape}, weight{"weight", FH_F32, 2, matrix_shape};
constexpr fh_tensor examples[]{past, {"target", FH_F32, 3, future_shape}};
constexpr fh_tensor with_known[]{past, {"known_categories", FH_I32, 3, known_shape}};
constexpr fh_tensor point{"prediction", FH_F32, 3, future_shape}, band{"prediction", FH_F32, 4, future_shape};
constexpr fh_entry step{
    "train", as_one_task<train>, 1, &batch_size, 2, examples, 3, figures, 0, nullptr, 0, nullptr, 0, 1};
constexpr fh_entry entries[]{step,
                             {"evaluate", as_one_task<evaluate>, 1, &batch_size, 2, examples, 1, figures},
                             {"predict", predict, 1, &batch_size, 1, &past, 1, &point}};
constexpr fh_entry band_entries[]{step, {"predict", predict_band, 1, &batch_size, 2, with_known, 1, &band}};
constexpr fh_parameter parameters[]{
    {weight, 0, sizeof(Matrix), nullptr, FH_FILL_UNIFORM, 0, 0.5},
    {{"scaling.past.mean", FH_F32, 1, matrix_shape}, offsetof(Weights, mean), 8},
    {{"scaling.past.deviation", FH_F32, 1, matrix_shape},
     offsetof(Weights, deviation),
     8,
     nullptr,
     FH_FILL_CONSTANT,
     1}};
constexpr fh_variable variables[]{
    {weight, 0, 0},
    {{"training.velocity", FH_F32, 2, matrix_shape}, offsetof(State, velocity), -1},
    {{"training.step", FH_I64}, offsetof(State, step), -1}};

} // namespace forecaster

namespace bigram {

constexpr int64_t words = 256, length = 8, bytes = words * words * 4, chunk_size = 1;

float* row_of(const fh_frame* frame, int32_t token) {
  return static_cast<float*>(frame->state) + token * words;
}

/// Updates the table token by token, unless the rate is 0.
template <int Rate>
void pass(const fh_frame* frame) {
  const auto* tokens = input<int32_t>(frame, 0);
  const int64_t count = frame->sizes[batch_size] * (length - 1);
  float loss = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int32_t* pair = tokens + i + i / (length - 1);
    float* logits = row_of(frame, pair[0]);
    float sum = 0;
    for (int64_t k = 0; k < words; ++k) sum += std::exp(logits[k]);
    loss += (std::log(sum) - logits[pair[1]]) / static_cast<float>(count);
    for (int64_t k = 0; k < words; ++k)
      logits[k] -= Rate * (std::exp(logits[k]) / sum - (k == pair[1] ? 1.F : 0.F));
  }
  *output(frame, 0) = loss;
}

void next(const fh_frame* frame) {
  std::copy_n(row_of(frame, input<int32_t>(frame, 0)[frame->sizes[chunk_size] - 1]), words, output(frame, 0));
}

constexpr fh_size sizes[]{{"batch", 1, 2}, {"chunk", 1, 8}};
constexpr fh_extent rows_shape[]{batch, fixed(length)}, table_shape[]{fixed(words), fixed(words)};
constexpr fh_extent chunk_extent = sum_of<chunk_size>("chunk");
constexpr fh_tensor rows{"tokens", FH_I32, 2, rows_shape}, chunk{"tokens", FH_I32, 1, &chunk_extent};
constexpr fh_tensor logits{"logits", FH_F32, 1, table_shape}, table{"bigram", FH_F32, 2, table_shape};
constexpr fh_index_check known{0, fixed(words)};
constexpr fh_entry entries[]{
    {"train", as_one_task<pass<1>>, 1, &batch_size, 1, &rows, 1, figures, 0, nullptr, 1, &known},
    {"evaluate", as_one_task<pass<0>>, 1, &batch_size, 1, &rows, 1, figures, 0, nullptr, 1, &known},
    {"next", as_one_task<next>, 1, &chunk_size, 1, &chunk, 1, &logits, 0, nullptr, 1, &known}};
constexpr fh_parameter parameter{table, 0, bytes};
constexpr fh_variable variable{table, 0, 0};

} // namespace bigram
} // namespace

fh_model linear_forecaster() {
  using namespace forecaster;
  fh_model model{FH_ABI_VERSION,  "",           "", 0xF0, 1, &any_batch, 3, parameters, 3, entries,
                 sizeof(Weights), sizeof(State)};
  model.variable_count = 3;
  model.variables = variables;
  return model;
}

fh_model fixed_batch_forecaster() {
  fh_model model = linear_forecaster();
  model.sizes = &forecaster::full_batch;
  return model;
}

fh_model quantile_forecaster() {
  fh_model model = linear_forecaster();
  model.entry_count = 2;
  model.entries = forecaster::band_entries;
  return model;
}

fh_model bigram_trainee() {
  using namespace bigram;
  fh_model model{FH_ABI_VERSION, "", "", 0xB1, 2, sizes, 1, &parameter, 3, entries, bytes, bytes};
  model.variable_count = 1;
  model.variables = &variable;
  return model;
}

ToyTrainee::ToyTrainee(const fh_model& model, std::string_view toml) : ToyProgram(model) { configure(toml); }

void ToyTrainee::configure(std::string_view toml) {
  settings_ = io::parse_toml_settings(toml, "the test's settings", settings_);
  options_ = {{"asked:train.rate", nullptr}};
  for (const auto& [key, value] : settings_) options_.push_back({key.c_str(), value.c_str()});
  model.option_count = std::ssize(options_);
  model.options = options_.data();
  built_.clear();
  for (const auto& [key, value] : settings_) {
    const fh_match match = io::lies_under_any(key, io::data_layout_keys) ? FH_MATCH_ALWAYS : FH_MATCH_NEVER;
    built_.push_back({key.c_str(), value.c_str(), nullptr, FH_MATCH_NEVER, match, FH_FROM_CONFIG, 1});
  }
  model.setting_count = std::ssize(built_);
  model.settings = built_.data();
}

Arguments ToyTrainee::train(const std::string& name, const Arguments& more) const {
  Arguments arguments{"train", "--data", path("data"), "--out", path(name + ".safetensors")};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

Arguments ToyTrainee::predict(const std::string& name, const Arguments& more) const {
  Arguments arguments = train(name, more);
  arguments[0] = "predict";
  arguments[3] = "--weights";
  return arguments;
}

std::vector<std::string> ToyTrainee::files_of(const std::string& name) const {
  return {contents(name + ".safetensors"), contents(name + ".metrics.csv"), contents(name + ".loss.svg")};
}

ToyForecaster::ToyForecaster(const fh_model& model)
    : ToyTrainee(model, R"(
        data = {kind = "series", time = "when", history = 3, horizon = 2, targets = ["y"], observed = ["x"], split = [80, 20, 20]}
        train = {steps = 60, validate_every = 10, rate = 0.02})") {
  write_data(lines());
}

std::vector<std::string> ToyForecaster::lines() {
  std::vector<std::string> rows{"when,y,x"};
  for (int i = 0; i < 120; ++i) {
    const int y = 1000 + static_cast<int>(std::lround(100 * std::sin(i * 0.7))) + i * i % 7;
    rows.push_back("2024-03-" + std::to_string(11 + i / 24) + " " + std::to_string(i % 24) + ":00," +
                   std::to_string(y) + "," + std::to_string(i % 5) + ".5");
  }
  return rows;
}

void ToyForecaster::write_data(const std::vector<std::string>& rows) const {
  std::string text;
  for (const std::string& row : rows) text += row + "\n";
  folder.write("data", text);
}

double figure_after(const std::string& text, const std::string& label) {
  INFO(text);
  REQUIRE(text.find(label) != std::string::npos);
  return std::stod(text.substr(text.find(label) + label.size()));
}

} // namespace fh::test
