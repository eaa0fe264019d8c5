#include "compiler/import/cpp/quantizing.h"

#include "compiler/import/cpp/gguf_spelling.h"
#include "fh/formats/formats.h"
#include "runtime/quantize/outcome.h"

namespace fhc {
namespace {

constexpr const char* format_key = "quantize";

/// Says how a matrix is stored and why: "as q5_0, since rows of 896 are not whole q4_k blocks".
std::string fate_of(ParameterOp matrix, const std::string& wanted) {
  const int64_t row_length = matrix.getListedType().extent(-1).value();
  const StringRef stored = matrix.getFormat().value_or("floats").split(' ').first;
  const std::string as = "as " + stored.str() + ", since ";
  const fh::Format* format = fh::formats::named(wanted);
  if (matrix.getListedType().rank() == 3 && !matrix.getFormat() && row_length % fh::Format::unit == 0)
    return as + "only frozen experts are quantized among tensors of three axes";
  if (!matrix.getFormat() && row_length < fh::Format::unit) return as + "rows under 32 values would grow";
  if (format == nullptr || !format->divides(row_length)) {
    const std::optional<fh::Format> fitting =
        format ? fh::formats::fitting(*format, row_length) : std::nullopt;
    if (!fitting || StringRef(fitting->name.view()) == stored)
      return as + "rows of " + std::to_string(row_length) + " are not whole " + wanted + " blocks";
  }
  return as + (matrix.getFormat() ? "the checkpoint is quantized already"
                                  : "the model needs that, as for training or for a router");
}

} // namespace

PlainTensors find_plain_tensors(const fh::io::Checkpoint& checkpoint, const fh::io::Settings& settings) {
  const auto wanted = settings.find(format_key);
  if (wanted == settings.end()) return {};
  const fh::Format* format = fh::formats::named(wanted->second); // null if it is the model's own
  PlainTensors plain;
  for (const fh::io::TensorView& listed : checkpoint.tensors()) {
    if (listed.shape.size() < 2 || listed.shape.size() > 3 || !fh::quantize::is_float(listed)) continue;
    const fh::io::TensorView tensor = checkpoint.loaded(listed);
    if (format != nullptr && fh::formats::fitting(*format, tensor.shape.back())) {
      if (const auto choice = fh::quantize::choose_format(tensor, *format); !choice.format)
        plain[tensor.name] = choice.reason;
    } else if (const std::string flaw = fh::quantize::flaw_of(tensor); !flaw.empty()) {
      plain[tensor.name] = flaw;
    }
    checkpoint.evict(tensor.bytes);
  }
  return plain;
}

void mention_other_formats(ModuleOp model, const fh::io::Settings& settings, const PlainTensors& plain) {
  const auto wanted = settings.find(format_key);
  if (wanted == settings.end()) return;
  const fh::io::GgufNames in_gguf = gguf_names(model);
  std::map<std::string, std::vector<std::string>> by_fate;
  for (ParameterOp parameter : model.getOps<ParameterOp>()) {
    const fh::Type type = parameter.getListedType();
    const std::string name = parameter.getSymName().str();
    const bool is_stack = type.rank() == 3 && type.extent(-1).value() >= fh::Format::unit;
    if ((type.rank() != 2 && !is_stack) || !is_float(type.dtype) ||
        parameter.getFormat().value_or("").split(' ').first == wanted->second)
      continue;
    auto flawed = plain.find(plain.contains(name) || !in_gguf.contains(name) ? name : in_gguf.at(name).name);
    if (flawed == plain.end()) flawed = plain.find(fh::io::hct_name(name));
    if (flawed != plain.end())
      llvm::errs() << "fhc: warning: tensor '" << flawed->first << "' " << flawed->second
                   << ", so it is not quantized\n";
    else
      by_fate[fate_of(parameter, wanted->second)].push_back(name);
  }
  for (const auto& [fate, names] : by_fate) {
    llvm::errs() << "fhc: note: '" << names.front() << "' ";
    if (names.size() > 1) llvm::errs() << "and " << names.size() - 1 << " more ";
    llvm::errs() << (names.size() > 1 ? "are" : "is") << " stored " << fate << '\n';
  }
}

} // namespace fhc
