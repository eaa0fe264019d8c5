#include "runtime/serve/embeddings.h"

#include "runtime/encode/vector_text.h"
#include "runtime/serve/metrics.h"
#include "runtime/support/base64.h"

#include <nlohmann/json.hpp>

namespace fh::serving {
namespace {

/// This is OpenAI's limit.
constexpr size_t max_texts = 2048;

std::vector<language::Field> texts_in(const language::Field& input) {
  std::vector<language::Field> texts = input.is_array() ? input.elements() : std::vector{input};
  if (texts.empty() || texts.size() > max_texts)
    input.fail("must have 1 to " + std::to_string(max_texts) + " texts");
  // Clients that send ids have made them with the tokenizer of one of OpenAI's models.
  if (input.is_array() && (texts[0].is_array() || texts[0].value().is<int64_t>()))
    input.fail("must be text, not token ids", "unsupported_parameter");
  return texts;
}

} // namespace

Embeddings::Embeddings(std::string model_name, host::TextEncoder encoder, host::Session session)
    : model_name_(std::move(model_name)), encoder_(std::move(encoder)), session_(std::move(session)) {}

Service::Work Embeddings::accept(const std::string& /*path*/, const language::Field& body) {
  const std::string format = body["encoding_format"].string_or("float");
  if (format != "float" && format != "base64") body["encoding_format"].fail("must be 'float' or 'base64'");
  if (body["dimensions"].integer_or(encoder_.width(), 1, INT64_MAX) != encoder_.width())
    body["dimensions"].fail("must be " + std::to_string(encoder_.width()) + " for this model");
  const language::Field name = body["prompt_name"];
  const std::string prompt = encoder_.prompt(name.is_null() ? std::nullopt : std::optional(name.string()));

  std::vector<host::FramedText> texts;
  for (const language::Field& text : texts_in(body["input"]))
    texts.push_back(encoder_.frame(prompt + text.string()));
  return [this, texts = std::move(texts), as_base64 = format == "base64"](Connection& connection) {
    respond(texts, as_base64, connection);
  };
}

std::vector<float> Embeddings::embed_in_turn(const host::FramedText& text) {
  std::unique_lock lock(mutex_);
  turn_changed_.wait(lock, [this, ticket = next_ticket_++] { return served_ticket_ == ticket; });
  lock.unlock();
  const std::unique_ptr<Embeddings, void (*)(Embeddings*)> turn(this, [](Embeddings* self) {
    const std::scoped_lock again(self->mutex_);
    ++self->served_ticket_;
    self->turn_changed_.notify_all();
  });
  return encoder_.embed(session_, text);
}

void Embeddings::respond(const std::vector<host::FramedText>& texts, bool as_base64, Connection& connection) {
  std::string data;
  int64_t tokens = 0;
  for (size_t index = 0; index < texts.size(); ++index) {
    connection.require_open();
    const std::vector<float> vector = embed_in_turn(texts[index]);
    data += index > 0 ? "," : "";
    data += R"({"object":"embedding","index":)" + std::to_string(index) + R"(,"embedding":)";
    data += as_base64 ? '"' + io::to_base64(io::as_text(std::as_bytes(std::span(vector)))) + '"'
                      : host::json_array(vector);
    data += '}';
    tokens += std::ssize(texts[index].tokens);
    tokens_ += std::ssize(texts[index].tokens);
    truncated_texts_ += texts[index].is_truncated ? 1 : 0;
    ++texts_;
  }
  // The vectors are written by hand, since the library would give each float the digits of a double.
  const nlohmann::json rest = {{"object", "list"},
                               {"model", model_name_},
                               {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
  connection.respond(200, json_type,
                     R"({"data":[)" + data + "]," +
                         rest.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace).substr(1));
}

std::string Embeddings::metrics() const {
  Metrics metrics;
  metrics.add("embedded_texts_total", texts_, "Texts that went through the model.");
  metrics.add("truncated_texts_total", truncated_texts_, "Those of them that lost their end.");
  metrics.add("fed_tokens_total", tokens_, "Tokens that went through the model.");
  return metrics.text;
}

} // namespace fh::serving
