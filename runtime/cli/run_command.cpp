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
    // PyTorch and NumPy save token ids as i64.
    const fh_tensor* declared = find_named(inputs_of(entry), input.name);
    if (declared == nullptr || declared->dtype != FH_I32 || input.type != "i64") continue;
    input.bytes = std::as_bytes(std::span(converted.emplace_back(narrowed(input))));
    input.type = "i32";
  }

  const std::vector<Tensor> outputs =
      WeightSource(invocation).open_session().call(options.entry, inputs, options.sizes);
  if (!options.outputs.empty()) write_tensors(options.outputs, outputs);
}

} // namespace fh::host
