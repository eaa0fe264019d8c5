#include "runtime/checkpoints/tensor_file.h"
#include "runtime/cli/weight_source.h"

#include <cstring>
#include <deque>
#include <utility>

namespace fh::host {
namespace {

std::runtime_error bad_element(const io::TensorView& input, int64_t value, size_t position,
                               const char* problem) {
  return std::runtime_error("input '" + input.name + "' holds " + std::to_string(value) + " at position " +
                            std::to_string(position) + ", " + problem);
}

std::vector<int32_t> narrowed(const io::TensorView& input) {
  std::vector<int32_t> values(input.bytes.size() / sizeof(int64_t));
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t wide = 0;
    std::memcpy(&wide, &input.bytes[i * sizeof wide], sizeof wide);
    if (!std::in_range<int32_t>(wide)) throw bad_element(input, wide, i, "outside the range of i32");
    values[i] = static_cast<int32_t>(wide);
  }
  return values;
}

void check_booleans(const io::TensorView& input) {
  for (size_t i = 0; i < input.bytes.size(); ++i)
    if (const int value = std::to_integer<int>(input.bytes[i]); value > 1)
      throw bad_element(input, value, i, "where a bool is 0 or 1");
}

/// Gives an input that has its tensor's `element` the type that carries it.
void carry(io::TensorView& input, const fh_tensor& declared, std::vector<int32_t>& storage) {
  if (input.type != declared.element)
    throw std::runtime_error("input '" + input.name + "' must be " + type_text(declared) + ", but is " +
                             input.type);
  if (input.type.ends_with("16")) {
    storage.resize(input.bytes.size() / sizeof(uint16_t));
    for (size_t i = 0; i < storage.size(); ++i) {
      uint16_t bits = 0;
      std::memcpy(&bits, &input.bytes[i * sizeof bits], sizeof bits);
      storage[i] = input.type == "i16" ? static_cast<int16_t>(bits) : bits;
    }
    input.bytes = std::as_bytes(std::span(storage));
  }
  input.type = io::type_name(dtype_of(declared));
}

void write_outputs(const std::filesystem::path& path, const fh_entry& entry,
                   const std::vector<Tensor>& outputs) {
  std::deque<std::vector<uint16_t>> halves;
  std::vector<io::TensorView> views;
  for (const Tensor& output : outputs) {
    io::TensorView& view = views.emplace_back(output.view());
    const fh_tensor* declared = find_named(outputs_of(entry), output.name);
    if (declared == nullptr || declared->element == nullptr) continue;
    view.type = declared->element;
    if (!view.type.ends_with("16")) continue;
    const std::span<const int32_t> wide = output.values<int32_t>();
    view.bytes = std::as_bytes(std::span(halves.emplace_back(wide.begin(), wide.end())));
  }
  write_tensors(path, views);
}

} // namespace

void run(const Invocation& invocation, const RunOptions& options) {
  if (options.outputs.empty() && !invocation.tracer) throw UsageError("--outputs is required");
  const fh_entry& entry = require_entry(invocation.model, options.entry);
  std::optional<io::SafetensorsFile> file;
  std::vector<io::TensorView> inputs;
  if (options.inputs)
    inputs = file.emplace(*options.inputs).tensors();
  else if (entry.input_count > 0)
    throw UsageError("--inputs is required, as entry '" + options.entry + "' has inputs");

  std::deque<std::vector<int32_t>> converted;
  for (io::TensorView& input : inputs) {
    if (input.type == "bool") check_booleans(input);
    const fh_tensor* declared = find_named(inputs_of(entry), input.name);
    if (declared != nullptr && declared->element != nullptr)
      carry(input, *declared, converted.emplace_back());
    // PyTorch and NumPy save token ids as i64.
    if (declared == nullptr || declared->dtype != FH_I32 || input.type != "i64") continue;
    input.bytes = std::as_bytes(std::span(converted.emplace_back(narrowed(input))));
    input.type = "i32";
  }

  const std::vector<Tensor> outputs =
      WeightSource(invocation).open_session().call(options.entry, inputs, options.sizes);
  if (!options.outputs.empty()) write_outputs(options.outputs, entry, outputs);
}

} // namespace fh::host
