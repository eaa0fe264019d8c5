#include "runtime/session/session.h"

#include "runtime/support/nearest.h"

#include <algorithm>

namespace fh::host {
namespace {

const io::TensorView& require_input(const fh_entry& entry, const fh_tensor& declared,
                                    std::span<const io::TensorView> given) {
  const std::string wanted = "input '" + std::string(declared.name) + "'";
  const io::TensorView* input = find_named(given, declared.name);
  if (input == nullptr)
    throw std::runtime_error("entry '" + std::string(entry.name) + "' needs the " + wanted + ", " +
                             type_text(declared));
  if (input->type != io::type_name(dtype_of(declared)))
    throw std::runtime_error(wanted + " is " + input->type + ", but entry '" + entry.name + "' takes " +
                             type_text(declared));
  if (std::ssize(input->bytes) != io::element_count(input->shape) * io::element_bytes(dtype_of(declared)))
    throw std::runtime_error(wanted + " has " + std::to_string(input->bytes.size()) +
                             " bytes, which is not " + input->type + io::shape_text(input->shape));
  return *input;
}

int64_t trained_bytes(const fh_model& model) {
  int64_t bytes = 0;
  for (const fh_variable& variable : variables_of(model))
    if (is_trained(variable)) bytes += bytes_of(variable.tensor);
  return bytes;
}

/// The arena is planned for the bounds of the sizes, so only a call at those bounds is known to fill it.
void require_arena(const fh_model& model, const fh_entry& entry, const Sizes& sizes) {
  if (entry.arena_bytes <= usable_memory() || entry.variant_count > 0) return;
  if (std::ranges::all_of(sizes_of(entry),
                          [&](int64_t size) { return sizes[size] == model.sizes[size].max; }))
    require_memory(entry.arena_bytes, "the intermediate tensors of entry '" + std::string(entry.name) + "'");
}

} // namespace

Tensor::Tensor(const fh_tensor& declared, const Sizes& sizes)
    : name(declared.name), dtype(dtype_of(declared)), shape(shape_of(declared, sizes)),
      bytes(bytes_of(declared, sizes)) {}

const fh_entry& require_entry(const fh_model& model, std::string_view name) {
  if (const fh_entry* entry = find_named(entries_of(model), name)) return *entry;
  throw std::runtime_error("the model has no entry '" + std::string(name) + "'" +
                           io::suggest(name, names_of(entries_of(model))));
}

void Session::Closer::operator()(fh_context* context) const {
  fh_context_close(context);
  delete context;
}

Session::Session(const fh_model& model, Weights weights, int threads, Watcher watcher)
    : weights_(std::move(weights)), state_(model.state_bytes, "the state"),
      arena_(model.arena_bytes, "the arena"),
      scratch_(fh_scratch_bytes(&model, threads), "the threads' scratch"), context_(new fh_context{}),
      watcher_(std::move(watcher)) {
  if (weights_ != nullptr && model.device == nullptr)
    require_memory(trained_bytes(model), "the trained parameters");
  arena_.prefer_huge_pages();
  fh_message message;
  if (model.device != nullptr && (weights_ != nullptr || model.weight_bytes == 0)) {
    fh_device* device = nullptr;
    throw_unless_ok(fh_device_open(&model, weights_.get(), &device, &message), message);
    device_.reset(device);
    weights_.reset();
  }
  const fh_memory memory{weights_.get(), state_.data(), arena_.data(), scratch_.data()};
  const fh_placement placement{.threads = threads, .gpu = &fh_gpu, .device = device_.get()};
  throw_unless_ok(fh_context_open(context_.get(), &model, &memory, &placement, &message), message);
}

void Session::reset_state() {
  state_.clear();
  state_is_on_loan_ = false;
  fh_message message;
  throw_unless_ok(fh_reset_state(context_.get(), true, &message), message);
}

std::span<std::byte> Session::state() {
  if (fh_message message; !state_is_on_loan_)
    throw_unless_ok(fh_fetch_state(context_.get(), &message), message);
  state_is_on_loan_ = true;
  return state_.bytes();
}

void Session::end_loan() {
  if (fh_message message; state_is_on_loan_)
    throw_unless_ok(fh_replace_state(context_.get(), state_.data(), &message), message);
  state_is_on_loan_ = false;
}

void Session::transfer_state(std::span<const fh_transfer> transfers) {
  end_loan();
  fh_message message;
  throw_unless_ok(fh_transfer_state(context_.get(), transfers.data(), std::ssize(transfers), &message),
                  message);
}

std::vector<Tensor> Session::call(std::string_view name, const std::vector<io::TensorView>& inputs,
                                  const NamedSizes& given_sizes) {
  const fh_entry& entry = require_entry(model(), name);
  for (const io::TensorView& input : inputs)
    if (find_named(inputs_of(entry), input.name) == nullptr)
      throw std::runtime_error("entry '" + std::string(name) + "' has no input '" + input.name + "'" +
                               io::suggest(input.name, names_of(inputs_of(entry))));

  const auto is_left_out = [&](const fh_tensor& declared) {
    return declared.is_optional != 0 && find_named(std::span(inputs), declared.name) == nullptr;
  };
  std::vector<io::Shape> shapes;
  std::vector<const void*> input_data;
  for (const fh_tensor& declared : inputs_of(entry)) {
    const io::TensorView input =
        is_left_out(declared) ? io::TensorView() : require_input(entry, declared, inputs);
    shapes.push_back(input.shape);
    input_data.push_back(input.bytes.data());
  }
  const Sizes sizes = infer_sizes(model(), entry, shapes, given_sizes);
  std::vector<Tensor> zeros;
  for (int64_t i = 0; i < entry.input_count; ++i)
    if (is_left_out(entry.inputs[i])) input_data[i] = zeros.emplace_back(entry.inputs[i], sizes).bytes.data();
  return call(entry, sizes, input_data);
}

std::vector<Tensor> Session::call(const fh_entry& entry, const Sizes& sizes,
                                  std::span<const void* const> inputs) {
  std::vector<Tensor> outputs;
  std::vector<void*> output_data;
  outputs.reserve(entry.output_count);
  for (const fh_tensor& declared : outputs_of(entry))
    output_data.push_back(outputs.emplace_back(declared, sizes).bytes.data());
  call(entry, sizes, inputs, output_data);
  return outputs;
}

void Session::call(const fh_entry& entry, const Sizes& sizes, std::span<const void* const> inputs,
                   std::span<void* const> outputs) {
  if (std::ssize(inputs) != entry.input_count || std::ssize(outputs) != entry.output_count ||
      (entry.size_count > 0 &&
       (std::ssize(sizes) < model().size_count ||
        std::ssize(sizes) != model().size_count * (1 + fh_evaluate(&entry.sequence_count, sizes.data())))))
    throw std::logic_error("entry '" + std::string(entry.name) + "' was given too few or too many arguments");
  require_arena(model(), entry, sizes);
  if (watcher_) watcher_(*this, entry, sizes, inputs);
  end_loan();
  fh_message message;
  throw_unless_ok(fh_call(context_.get(), &entry, sizes.data(), inputs.data(), outputs.data(), &message),
                  message);
}

} // namespace fh::host
