#include "runtime/train/run_state.h"

#include "runtime/settings/command_settings.h"
#include "runtime/support/reals.h"
#include "runtime/train/identity.h"

#include <algorithm>
#include <cstring>

namespace fh::training {
namespace {

using namespace host;
using io::trained::history_name;

constexpr int64_t history_columns = sizeof(History::Step) / sizeof(double);

std::string latest_name(const fh_variable& variable) {
  return std::string("training.latest.") + variable.tensor.name;
}
std::string best_name(const fh_variable& variable) {
  return std::string("training.best.") + variable.tensor.name;
}

/// The name in a checkpoint of a variable that is not a parameter.
std::string state_name(const fh_variable& variable) {
  return std::string(is_optimizer_state(variable) ? "" : "training.state.") + variable.tensor.name;
}

io::TensorView view_of(std::string name, const fh_tensor& tensor, io::Bytes bytes) {
  return {std::move(name), std::string(io::type_name(dtype_of(tensor))), shape_of(tensor), bytes};
}

io::Bytes require_exactly(const io::Checkpoint& checkpoint, const io::TensorView& wanted) {
  const io::TensorView& tensor = checkpoint.require(wanted.name, wanted.shape);
  if (tensor.type != wanted.type)
    throw std::runtime_error(checkpoint.path().string() + ": tensor '" + tensor.name + "' is " + tensor.type +
                             ", not " + wanted.type);
  return tensor.bytes;
}

Tensor fitted(const fh_tensor& declared, const std::vector<double>& values) {
  Tensor tensor(declared, {});
  if (io::element_count(tensor.shape) != std::ssize(values))
    throw std::runtime_error("parameter '" + tensor.name + "' is " + type_text(declared) +
                             ", but the data has " + std::to_string(values.size()) + " columns for it");
  io::convert_reals(std::as_bytes(std::span(values)), FH_F64, tensor.bytes, tensor.dtype);
  return tensor;
}

/// Gives the checkpoint that the run's file will name as its base, or null. With adapters or quantized
/// parameters, the frozen ones stay in that base and are not saved again.
const io::Checkpoint* base_for(const fh_model& model, const io::Checkpoint* start) {
  const bool is_quantized = std::ranges::any_of(parameters_of(model), &fh_parameter::format);
  if (is_quantized && start == nullptr)
    throw std::runtime_error(
        "the model has quantized parameters, so `train` needs a checkpoint to start from");
  if (start == nullptr || start->base() != nullptr) return start != nullptr ? start->base() : nullptr;
  const auto is_new = [&](const fh_parameter& parameter) { return is_new_adapter(parameter, *start); };
  const bool trains_all =
      std::ranges::count_if(variables_of(model), is_trained) == std::ssize(parameters_of(model));
  return is_quantized || (!trains_all && std::ranges::any_of(parameters_of(model), is_new)) ? start : nullptr;
}

/// Packs the weights that the run starts from. The frozen parameters that no base has are also copied to
/// `frozen`, because a checkpoint needs their plain form, which cannot be recovered from the packed one.
Weights start_weights(const fh_model& model, int threads, const io::Checkpoint* start,
                      const ParameterValues& fit, std::vector<Tensor>& frozen) {
  std::set<std::string> trained, to_fit;
  for (const fh_variable& variable : variables_of(model))
    if (is_trained(variable)) trained.insert(variable.tensor.name);
  for (const auto& [name, values] : fit)
    if (!trained.contains(name)) to_fit.insert(name);

  const ParameterSource source = start != nullptr ? checkpoint_parameters(model, *start, to_fit, threads)
                                                  : seeded_parameters(model, threads);
  const io::Checkpoint* base = base_for(model, start);
  const auto is_in_base = [&](const char* name) {
    return base != nullptr && base->find(name) != nullptr && (base == start || start->is_from_base(name));
  };
  const ReadParameter read = [&](const fh_parameter& parameter) -> io::Bytes {
    const fh_tensor& declared = parameter.tensor;
    if (to_fit.contains(declared.name))
      return frozen.emplace_back(fitted(declared, fit.at(declared.name))).bytes;
    if (trained.contains(declared.name) || is_in_base(declared.name)) return source.read(parameter);
    if (parameter.format != nullptr)
      throw std::runtime_error("parameter '" + std::string(declared.name) +
                               "' is quantized, but not in the base");
    Tensor& copy = frozen.emplace_back(declared, Sizes());
    std::ranges::copy(source.read(parameter), copy.bytes.begin());
    return copy.bytes;
  };
  return pack_weights(model, read, threads);
}

} // namespace

RunState::RunState(const fh_model& model, int threads, const io::Checkpoint* start,
                   const ParameterValues& fit)
    : model_(model), session_(model, start_weights(model, threads, start, fit, frozen_), threads) {
  if (const io::Checkpoint* base = base_for(model, start)) base_metadata_ = io::metadata_of_base(*base);
  started_untrained_ = start == nullptr || start->metadata().contains(io::trained::untrained_key);
}

std::span<std::byte> RunState::bytes_of(const fh_variable& variable) {
  return session_.state().subspan(variable.offset, host::bytes_of(variable.tensor));
}

void RunState::resume(const io::Checkpoint& checkpoint) {
  const io::TensorView* saved = checkpoint.find(history_name);
  const int64_t steps = saved != nullptr && !saved->shape.empty() ? saved->shape[0] : 0;
  const io::Bytes figures = require_exactly(checkpoint, {history_name, "f64", {steps, history_columns}});
  history_.steps.resize(steps);
  std::ranges::copy(figures, std::as_writable_bytes(std::span(history_.steps)).begin());

  const bool has_best = history_.best().has_value();
  for (const fh_variable& variable : variables_of(model_)) {
    const auto load = [&](const std::string& name) {
      return require_exactly(checkpoint, view_of(name, variable.tensor, {}));
    };
    const auto load_or_plain = [&](const std::string& name) {
      return load(checkpoint.find(name) != nullptr ? name : variable.tensor.name);
    };
    if (is_trained(variable)) {
      std::ranges::copy(load_or_plain(latest_name(variable)), bytes_of(variable).begin());
      const io::Bytes best = load_or_plain(best_name(variable));
      if (has_best) best_[variable.tensor.name].assign(best.begin(), best.end());
    } else if (is_optimizer_state(variable) || checkpoint.find(state_name(variable)) != nullptr) {
      std::ranges::copy(load(state_name(variable)), bytes_of(variable).begin());
    }
  }
}

void RunState::change_schedule(const ScheduleChanges& changes) {
  for (const fh_variable& variable : variables_of(model_))
    if (variable.tensor.name == io::schedule_state && host::bytes_of(variable.tensor) == sizeof changes) {
      std::memcpy(bytes_of(variable).data(), &changes, sizeof changes);
      return;
    }
  // The last field, the schedule's length, also changes with a mere --steps.
  if (std::ranges::any_of(std::span(changes).first(changes.size() - 1),
                          [](const auto& field) { return field[0] > 0; }))
    throw std::runtime_error(
        "the model does not take its schedule from `read_training`, so only a new build can change it");
}

bool RunState::latest_is_best() const {
  const std::optional<History::Best> best = history_.best();
  return !best || best->step == history_.size();
}

void RunState::add_validation(double loss) {
  history_.steps.back().validation_loss = loss;
  if (!latest_is_best()) return;
  for (const fh_variable& variable : variables_of(model_))
    if (const io::Bytes bytes = bytes_of(variable); is_trained(variable))
      best_[variable.tensor.name].assign(bytes.begin(), bytes.end());
}

void RunState::add_closing_validation(double loss) {
  history_.steps.back().validation_loss = loss;
  has_closing_validation_ = true;
}

std::optional<std::string> RunState::spoiled_parameter() {
  for (const fh_variable& variable : variables_of(model_)) {
    const int64_t elements = io::element_count(shape_of(variable.tensor));
    if (is_trained(variable) &&
        fh_find_not_finite(bytes_of(variable).data(), variable.tensor.dtype, elements) >= 0)
      return variable.tensor.name;
  }
  return std::nullopt;
}

void RunState::save(const std::filesystem::path& path, io::Metadata identity, const TextFiles& files) {
  identity.insert(base_metadata_.begin(), base_metadata_.end());
  if (started_untrained_ && history_.size() == 0) identity[io::trained::untrained_key] = "true";

  std::vector<io::TensorView> tensors;
  tensors.reserve(frozen_.size());
  for (const Tensor& parameter : frozen_) tensors.push_back(parameter.view());

  const bool latest_leads = latest_is_best();
  for (const fh_variable& variable : variables_of(model_)) {
    const auto add = [&](const std::string& name, io::Bytes bytes) {
      tensors.push_back(view_of(name, variable.tensor, bytes));
    };
    const std::string name = variable.tensor.name;
    const io::Bytes latest = bytes_of(variable);
    if (!is_trained(variable)) {
      // State that is still all zeros, such as a cache that training never touches, is left out to save room.
      if (is_optimizer_state(variable) || std::ranges::count(latest, std::byte{0}) < std::ssize(latest))
        add(state_name(variable), latest);
    } else if (latest_leads) {
      add(name, latest);
      if (has_closing_validation_ && !best_.empty()) add(best_name(variable), best_.at(name));
    } else {
      add(name, best_.at(name));
      add(latest_name(variable), latest);
    }
  }

  std::vector<History::Step> steps = history_.steps;
  if (has_closing_validation_) steps.back().validation_loss = History::absent;
  tensors.push_back(
      {history_name, "f64", {history_.size(), history_columns}, std::as_bytes(std::span(steps))});
  for (const auto& [name, contents] : files)
    tensors.push_back(
        {std::string(io::trained::file_prefix) + name, "u8", {std::ssize(contents)}, io::as_bytes(contents)});

  identity["format"] = "pt"; // transformers refuses a file without this key.
  identity["fhc.step"] = std::to_string(history_.size());
  io::write_safetensors(path, tensors, identity);
}

void RunState::adopt_best() {
  if (latest_is_best()) return;
  for (const fh_variable& variable : variables_of(model_))
    if (is_trained(variable)) std::ranges::copy(best_.at(variable.tensor.name), bytes_of(variable).begin());
}

} // namespace fh::training
