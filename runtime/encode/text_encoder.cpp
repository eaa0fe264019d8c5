#include "runtime/encode/text_encoder.h"

#include "runtime/support/nearest.h"

#include <cmath>

namespace fh::host {
namespace {

using language::ControlTokens;

[[noreturn]] void refuse_entry(const fh_entry& entry, const std::string& problem) {
  throw std::runtime_error("this command needs an encoder of text, but entry '" + std::string(entry.name) +
                           "' " + problem);
}

/// Checks that the output is a vector of floats, and gives its length.
int64_t length_of_output(const fh_entry& entry, const std::string& name) {
  const fh_tensor* output = find_named(outputs_of(entry), name);
  if (output == nullptr || output->dtype != FH_F32 || output->rank != 1 || output->shape[0].term_count != 0)
    refuse_entry(entry, "must have the output '" + name + "', an f32 vector of a fixed length");
  return output->shape[0].constant;
}

std::vector<float> finite_output(const std::vector<Tensor>& outputs, const std::string& name) {
  const std::span<const float> values = std::ranges::find(outputs, name, &Tensor::name)->values<float>();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    throw std::runtime_error("the model's output '" + name + "' is not finite");
  return {values.begin(), values.end()};
}

language::TokenizerDescription with_lowercase(language::TokenizerDescription description, bool is_wanted) {
  if (is_wanted)
    description.normalizers.emplace(description.normalizers.begin(), language::normalize::Lowercase{});
  return description;
}

} // namespace

TextEncoder::TextEncoder(const fh_model& model, std::string_view entry, const language::FileLookup& files,
                         const std::string& origin)
    : TextEncoder(model, entry, SentenceSettings::read(files, origin),
                  language::describe_tokenizer(files, origin)) {}

TextEncoder::TextEncoder(const fh_model& model, std::string_view entry, SentenceSettings settings,
                         language::TokenizerDescription description)
    : entry_(require_entry(model, entry)), settings_(std::move(settings)),
      single_frame_(description.single_frame), pair_frame_(description.pair_frame),
      tokenizer_(with_lowercase(std::move(description), settings_.lowercases)) {
  const fh_tensor* tokens = find_named(inputs_of(entry_), "tokens");
  if (tokens == nullptr || tokens->dtype != FH_I32 || tokens->rank != 1 || tokens->shape[0].term_count == 0)
    refuse_entry(entry_, "must have the input 'tokens', i32[N] for a run-time size N");
  max_tokens_ = std::min(settings_.max_tokens, shape_of(*tokens, largest_sizes(model, entry_))[0]);
  if (entry == "embed") {
    width_ = std::min(length_of_output(entry_, "embedding"), settings_.max_width);
    return;
  }
  width_ = length_of_output(entry_, "logits");
  if (length_of_output(entry_, "probabilities") != width_)
    refuse_entry(entry_, "must have a probability for each logit");
}

std::string TextEncoder::prompt(const std::optional<std::string>& name) const {
  if (name && !settings_.prompts.contains(*name)) {
    std::vector<std::string> names;
    names.reserve(settings_.prompts.size());
    for (const auto& [known, text] : settings_.prompts) names.push_back(known);
    throw language::Error("the checkpoint has no prompt '" + *name + "'" + io::suggest(*name, names));
  }
  std::string text = name ? settings_.prompts.at(*name) : settings_.default_prompt;
  if (!text.empty() && !settings_.pools_prompt)
    throw language::Error(
        "the checkpoint sets include_prompt to false, which is not supported with a prompt");
  return text;
}

FramedText TextEncoder::frame(std::string_view text) const {
  return framed(single_frame_, tokenizer_.encode(text, ControlTokens::as_tokens), {}, max_tokens_);
}

FramedText TextEncoder::frame(std::string_view first, std::string_view second) const {
  if (pair_frame_.empty()) throw language::Error("the tokenizer has no template for a pair of texts");
  return framed(pair_frame_, tokenizer_.encode(first, ControlTokens::as_tokens),
                tokenizer_.encode(second, ControlTokens::as_tokens), max_tokens_);
}

std::vector<Tensor> TextEncoder::call(Session& session, const FramedText& text) const {
  const io::Shape shape = {std::ssize(text.tokens)};
  std::vector<io::TensorView> inputs = {
      {"tokens", "i32", shape, std::as_bytes(std::span(text.tokens))},
      {"segments", "i32", shape, std::as_bytes(std::span(text.segments))},
      {"pooling", "i32", {}, std::as_bytes(std::span(&settings_.pooling, 1))},
      {"normalize", "bool", {}, std::as_bytes(std::span(&settings_.normalizes, 1))}};
  std::erase_if(inputs,
                [&](const io::TensorView& input) { return !find_named(inputs_of(entry_), input.name); });
  return session.call(entry_.name, inputs);
}

std::vector<float> TextEncoder::embed(Session& session, const FramedText& text) const {
  std::vector<float> vector = finite_output(call(session, text), "embedding");
  vector.resize(width_);
  return vector;
}

TextEncoder::Scores TextEncoder::score(Session& session, const FramedText& text) const {
  const std::vector<Tensor> outputs = call(session, text);
  return {finite_output(outputs, "logits"), finite_output(outputs, "probabilities")};
}

} // namespace fh::host
