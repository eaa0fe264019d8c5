#include "runtime/serve/response.h"

#include "runtime/text/unicode.h"

#include <nlohmann/json.hpp>
#include <random>

namespace fh::serving {
namespace {

using Json = nlohmann::ordered_json;
using language::character_count;
using language::LogProbabilities;

/// A token may be part of a character, and a message may quote any bytes.
std::string dumped(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json string_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string random_id(std::string id) {
  std::random_device entropy;
  for (int word = 0; word < 3; ++word)
    for (uint32_t bits = entropy(), digit = 0; digit < 8; ++digit, bits /= 16)
      id += "0123456789abcdef"[bits % 16];
  return id;
}

/// JSON has no infinity, and OpenAI writes this number for it.
double finite(float logprob) { return std::max<double>(logprob, -9999); }

/// What a choice has gained since it was last written.
struct Gain {
  void add(language::ReplyReader::Parts more) {
    parts.reasoning += more.reasoning;
    parts.content += more.content;
    parts.calls.insert(parts.calls.end(), more.calls.begin(), more.calls.end());
  }

  language::ReplyReader::Parts parts;
  std::vector<LogProbabilities> logprobs;
  std::vector<int64_t> offsets;
};

struct Choice {
  language::ReplyReader reader;
  Gain gain = {};
  std::optional<host::Ending> ending = {};
  int64_t characters = 0; ///< A completion's prompt and its tokens so far have this many.
  size_t written_calls = 0;
  bool has_begun = false;
};

} // namespace

class Response::Writer {
public:
  Writer(const Request& request, const language::Tokenizer& tokenizer, const std::string& model_name)
      : request_(request), tokenizer_(tokenizer) {
    const char* chat_kind = request.streams ? "chat.completion.chunk" : "chat.completion";
    frame_ = {{"id", random_id(request.is_chat ? "chatcmpl-" : "cmpl-")},
              {"object", request.is_chat ? chat_kind : "text_completion"},
              {"created", std::time(nullptr)},
              {"model", model_name}};
    for (const host::Tokens& prompt : request.prompts) {
      Choice choice{language::ReplyReader(request.plan)};
      const std::string text = request.is_chat ? "" : without_prefix(prompt);
      choice.characters = character_count(text);
      if (request.echoes) choice.gain.parts.content = text;
      choices_.insert(choices_.end(), request.choices, choice);
      prompt_tokens_ += std::ssize(prompt);
    }
  }

  std::string add(const Engine::Update& update) {
    Choice& choice = choices_[update.reply];
    for (const host::Reply::Piece& piece : update.pieces) take(piece, choice);
    choice.ending = update.ending;
    if (choice.ending && request_.is_chat) choice.gain.add(choice.reader.finish());
    if (choice.ending && update.reply % request_.choices == 0) reused_tokens_ += update.reused_tokens;
    return request_.streams ? events_of(update.reply) : "";
  }

  bool is_complete() const {
    return std::ranges::all_of(choices_, [](const Choice& one) { return one.ending.has_value(); });
  }

  std::string finish() {
    Json whole = frame_;
    whole["choices"] = Json::array();
    for (size_t i = 0; i < choices_.size() && !request_.streams; ++i)
      whole["choices"].push_back(write_gain(i, true));
    whole["usage"] = {{"prompt_tokens", prompt_tokens_},
                      {"completion_tokens", completion_tokens_},
                      {"total_tokens", prompt_tokens_ + completion_tokens_},
                      {"prompt_tokens_details", {{"cached_tokens", reused_tokens_}}}};
    if (!request_.streams) return dumped(whole);
    return (request_.streams_usage ? as_event(dumped(whole)) : "") + as_event("[DONE]");
  }

private:
  std::string without_prefix(host::TokenSpan prompt) const {
    const host::TokenSpan prefix = tokenizer_.prompt_prefix();
    const bool has_prefix = std::ranges::mismatch(prefix, prompt).in1 == prefix.end();
    return tokenizer_.decode(prompt.subspan(has_prefix ? prefix.size() : 0));
  }

  void take(const host::Reply::Piece& piece, Choice& choice) {
    if (piece.token) ++completion_tokens_;
    if (piece.logprobs) {
      choice.gain.logprobs.push_back(*piece.logprobs);
      choice.gain.offsets.push_back(choice.characters);
      choice.characters += character_count(tokenizer_.bytes(piece.logprobs->chosen.token));
    }
    const std::string marker = piece.token ? request_.plan.form.control_text(tokenizer_, *piece.token) : "";
    if (request_.is_chat)
      choice.gain.add(choice.reader.push(piece.text + marker));
    else
      choice.gain.parts.content += piece.text;
  }

  /// A chat's last event has only the reason for its end, as OpenAI's does.
  std::string events_of(size_t index) {
    const Choice& choice = choices_[index];
    const auto event = [&](bool is_last) {
      Json chunk = frame_;
      chunk["choices"] = Json::array({write_gain(index, is_last)});
      return as_event(dumped(chunk));
    };
    const language::ReplyReader::Parts& parts = choice.gain.parts;
    const bool has_gain = !parts.content.empty() || !parts.reasoning.empty() || !parts.calls.empty() ||
                          !choice.gain.logprobs.empty() || !choice.has_begun;
    const bool is_last = choice.ending.has_value();
    const std::string events = has_gain && (request_.is_chat || !is_last) ? event(false) : "";
    return is_last ? events + event(true) : events;
  }

  Json write_gain(size_t index, bool is_last) {
    Choice& choice = choices_[index];
    const Gain gain = std::exchange(choice.gain, {});
    Json json = {{"index", index}};
    if (request_.is_chat)
      json[request_.streams ? "delta" : "message"] = message_of(gain.parts, choice);
    else
      json["text"] = gain.parts.content;
    choice.has_begun = true;
    json["logprobs"] = nullptr;
    if (request_.rules.top_logprobs && (!request_.streams || !gain.logprobs.empty()))
      json["logprobs"] = request_.is_chat ? chat_logprobs(gain) : completion_logprobs(gain);
    json["finish_reason"] = is_last ? Json(finish_reason(choice)) : Json();
    return json;
  }

  static const char* finish_reason(const Choice& choice) {
    if (choice.ending == host::Ending::max_tokens || choice.ending == host::Ending::full_context)
      return "length";
    return choice.written_calls > 0 ? "tool_calls" : "stop";
  }

  Json message_of(const language::ReplyReader::Parts& parts, Choice& choice) const {
    Json message = Json::object();
    if (!choice.has_begun) message = {{"role", "assistant"}, {"content", ""}, {"refusal", nullptr}};
    if (!parts.content.empty() || (!choice.has_begun && !parts.calls.empty()))
      message["content"] = string_or_null(parts.content);
    if (!parts.reasoning.empty()) message["reasoning_content"] = parts.reasoning;
    for (const auto& [name, arguments] : parts.calls) {
      Json call = {{"id", random_id("call_")},
                   {"type", "function"},
                   {"function", {{"name", name}, {"arguments", arguments}}}};
      if (request_.streams) call["index"] = choice.written_calls;
      message["tool_calls"].push_back(std::move(call));
      ++choice.written_calls;
    }
    return message;
  }

  /// A token that is part of a character is spelled by its bytes, so that no two tokens have the same name.
  std::string name_of(language::TokenId token) const {
    std::string bytes = tokenizer_.bytes(token);
    if (language::valid_length(bytes) == bytes.size()) return bytes;
    std::string name = "bytes:";
    for (const unsigned char byte : bytes)
      name += {'\\', 'x', "0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    return name;
  }

  Json chat_logprobs(const Gain& gain) const {
    const auto entry_of = [&](const LogProbabilities::Entry& entry) {
      const std::string bytes = tokenizer_.bytes(entry.token);
      return Json{{"token", name_of(entry.token)},
                  {"logprob", finite(entry.logprob)},
                  {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
    };
    Json content = Json::array();
    for (const LogProbabilities& one : gain.logprobs) {
      Json& entry = content.emplace_back(entry_of(one.chosen));
      entry["top_logprobs"] = Json::array();
      for (const LogProbabilities::Entry& other : one.likeliest)
        entry["top_logprobs"].push_back(entry_of(other));
    }
    return {{"content", std::move(content)}, {"refusal", nullptr}};
  }

  Json completion_logprobs(const Gain& gain) const {
    Json json = {{"tokens", Json::array()},
                 {"token_logprobs", Json::array()},
                 {"top_logprobs", Json::array()},
                 {"text_offset", gain.offsets}};
    for (const LogProbabilities& one : gain.logprobs) {
      json["tokens"].push_back(name_of(one.chosen.token));
      json["token_logprobs"].push_back(finite(one.chosen.logprob));
      Json& top = json["top_logprobs"].emplace_back(Json::object());
      for (const LogProbabilities::Entry& other : one.likeliest)
        top.emplace(name_of(other.token), finite(other.logprob));
      top[name_of(one.chosen.token)] = finite(one.chosen.logprob);
    }
    return json;
  }

  const Request& request_;
  const language::Tokenizer& tokenizer_;
  Json frame_;
  std::vector<Choice> choices_;
  int64_t prompt_tokens_ = 0;
  int64_t reused_tokens_ = 0;
  int64_t completion_tokens_ = 0;
};

Response::Response(const Request& request, const language::Tokenizer& tokenizer,
                   const std::string& model_name)
    : writer_(std::make_unique<Writer>(request, tokenizer, model_name)) {}

Response::~Response() = default;

std::string Response::add(const Engine::Update& update) { return writer_->add(update); }
bool Response::is_complete() const { return writer_->is_complete(); }
std::string Response::finish() { return writer_->finish(); }

std::string as_event(std::string_view data) { return "data: " + std::string(data) + "\n\n"; }

std::string model_json(const std::string& name, std::time_t created, int64_t context, bool as_list) {
  const Json model = {{"id", name},
                      {"object", "model"},
                      {"created", created},
                      {"owned_by", "fhc"},
                      {"max_model_len", context}};
  return dumped(as_list ? Json{{"object", "list"}, {"data", Json::array({model})}} : model);
}

std::string ApiError::json() const {
  const char* own_fault = status == 429 ? "rate_limit_error" : "invalid_request_error";
  return dumped({{"error",
                  {{"message", what()},
                   {"type", status >= 500 ? "server_error" : own_fault},
                   {"param", string_or_null(parameter)},
                   {"code", string_or_null(code)}}}});
}

} // namespace fh::serving
