#include "runtime/quantize/gguf_file.h"

#include "runtime/support/atomic_file.h"
#include "runtime/support/reals.h"

namespace fh::quantize {
namespace {

constexpr uint32_t gguf_version = 3;
constexpr size_t max_rank = 4;

size_t padding_after(size_t bytes) { return -bytes % io::gguf_default_alignment; }

io::GgufMetadata metadata_for(io::GgufMetadata metadata, const std::optional<Format>& format) {
  // llama.cpp's numbers for a file that is mostly of one type.
  static const std::map<std::string_view, double> file_types = {
      {"q4_0", 2},  {"q4_1", 3},  {"q8_0", 7},  {"q5_0", 8},  {"q5_1", 9},    {"q2_k", 10},
      {"q3_k", 11}, {"q4_k", 14}, {"q5_k", 16}, {"q6_k", 18}, {"iq4_nl", 25}, {"iq4_xs", 30}};
  std::erase_if(metadata, [](const auto& entry) {
    return entry.first.starts_with("split.") || entry.first == "general.alignment";
  });
  const auto set = [&](const char* key, double value) {
    metadata.insert_or_assign(key, io::GgufValue::of_number(io::GgufValue::Type::u32, value));
  };
  set("general.file_type", format ? file_types.at(format->name.view()) : 0);
  set("general.quantization_version", 2);
  return metadata;
}

/// A model without an output matrix uses its embedding as one.
std::string_view output_name(const GgufContents& contents) {
  const auto is_output = [](const GgufTensor& tensor) { return tensor.view.name == gguf_output; };
  return std::ranges::any_of(contents.tensors, is_output) ? gguf_output : gguf_embedding;
}

/// A tensor's part of the file, as far as that is known before it is encoded.
struct Plan {
  std::optional<Format> format;
  Outcome outcome;
};

Plan plan_for(const io::TensorView& tensor, const std::optional<Format>& wanted) {
  if (!io::gguf_type_id(tensor.type) || tensor.shape.size() > max_rank)
    throw std::runtime_error("tensor '" + tensor.name + "' is " + tensor.type + io::shape_text(tensor.shape) +
                             ", which a GGUF file cannot hold");
  if (!is_float(tensor)) return {.outcome = outcome_of(tensor)};

  // A slight error in a router would change its choice of experts.
  const bool is_router = tensor.name.find(".ffn_gate_inp") != std::string::npos;
  const bool is_matrix = wanted && tensor.shape.size() >= 2 && !is_router && !tensor.name.ends_with(".bias");
  const Choice choice = is_matrix ? choose_format(tensor, *wanted) : Choice{.reason = flaw_of(tensor)};
  Plan plan{choice.format, outcome_of(tensor, choice.reason)};
  const int64_t count = io::element_count(tensor.shape);
  if (choice.format) {
    plan.outcome.type_after = choice.format->name.view();
    plan.outcome.bytes_after = count / choice.format->values * choice.format->bytes;
  } else if (!is_matrix) { // llama.cpp takes norms, biases and routers in f32 alone
    plan.outcome.type_after = "f32";
    plan.outcome.bytes_after = count * io::element_bytes(FH_F32);
  }
  return plan;
}

std::string header_of(const io::GgufMetadata& metadata, std::span<const Plan> plans) {
  std::string header(io::gguf_magic);
  io::append_gguf_number(header, gguf_version);
  io::append_gguf_number<uint64_t>(header, plans.size());
  io::append_gguf_number<uint64_t>(header, metadata.size());
  for (const auto& [key, value] : metadata) {
    io::append_gguf_string(header, key);
    header += value.encoded();
  }
  uint64_t offset = 0;
  for (const auto& [format, tensor] : plans) {
    io::append_gguf_string(header, tensor.name);
    io::append_gguf_number<uint32_t>(header, tensor.shape.size());
    for (size_t axis = tensor.shape.size(); axis-- > 0;) io::append_gguf_number(header, tensor.shape[axis]);
    io::append_gguf_number(header, *io::gguf_type_id(tensor.type_after));
    io::append_gguf_number(header, offset);
    offset += tensor.bytes_after + padding_after(tensor.bytes_after);
  }
  return header.append(padding_after(header.size()), '\0');
}

std::vector<std::byte> bytes_for(const GgufTensor& tensor, Plan& plan, int threads) {
  const io::TensorView& view = tensor.view;
  std::vector<std::byte> bytes(plan.outcome.bytes_after);
  if (plan.format)
    plan.outcome.loss = Encoder(*plan.format).encode(matrix_of(view, *plan.format), bytes, threads);
  else if (plan.outcome.type_after != view.type)
    io::convert_reals(view.bytes, *io::find_dtype(view.type), bytes, FH_F32);
  else
    std::ranges::copy(view.bytes, bytes.begin());
  if (tensor.paired_rows == 0) return bytes;
  return io::reorder_rows({view.name, plan.outcome.type_after, view.shape, bytes}, tensor.paired_rows,
                          io::RowOrder::gguf);
}

} // namespace

std::vector<Outcome> write_gguf_file(const std::filesystem::path& path, const GgufContents& contents,
                                     const io::Checkpoint& origin, const GgufOptions& options) {
  io::AtomicFile file(path);
  const std::string_view output = output_name(contents);
  std::vector<Plan> plans;
  const auto loaded = [&](GgufTensor tensor) {
    if (tensor.read) tensor.view.bytes = tensor.read();
    return tensor;
  };
  for (const GgufTensor& tensor : contents.tensors) {
    const std::optional<Format>& wanted = tensor.view.name == output ? options.output_format : options.format;
    plans.push_back(plan_for(loaded(tensor).view, tensor.stays ? std::nullopt : wanted));
    origin.evict(tensor.view.bytes);
  }
  file.append(header_of(metadata_for(contents.metadata, options.format), plans));

  std::vector<Outcome> outcomes;
  for (size_t i = 0; i < plans.size(); ++i) {
    const std::vector<std::byte> bytes = bytes_for(loaded(contents.tensors[i]), plans[i], options.threads);
    origin.evict(contents.tensors[i].view.bytes);
    file.append(bytes);
    file.append(std::string(padding_after(bytes.size()), '\0'));
    outcomes.push_back(plans[i].outcome);
  }
  file.commit();
  return outcomes;
}

} // namespace fh::quantize
