#include "runtime/serve/request.h"

#include "runtime/serve/api_error.h"
#include "runtime/serve/reply_plan.h"
#include "runtime/text/tools/chat_request.h"

#include <charconv>
#include <random>

namespace fh::serving {
namespace {

constexpr int64_t max_choices = 128;
constexpr int64_t max_top_logprobs = 20;
/// This bounds the choices times their `top_logprobs`, and with that the size of a response.
constexpr int64_t max_logprobs_in_step = 160;
/// This is the default of OpenAI's endpoint for completions.
constexpr int64_t usual_completion_tokens = 16;

void refuse_fields(const Field& body, std::initializer_list<const char*> keys) {
  for (const char* key : keys)
    if (body[key].value().truthy()) body[key].fail("is not supported", "unsupported_parameter");
}

language::SamplingOptions read_sampling(const Field& body) {
  std::random_device entropy;
  const int64_t fresh_seed = std::uniform_int_distribution<int64_t>()(entropy);
  // A top-p of 0 keeps the likeliest token, and a top-k of -1 is how some clients ask for all.
  return {.temperature = body["temperature"].number_or(1, 0, 2),
          .top_k = std::max<int64_t>(body["top_k"].integer_or(0, -1, INT64_MAX), 0),
          .top_p = std::max(body["top_p"].number_or(1, 0, 1), std::numeric_limits<double>::min()),
          .seed = static_cast<uint64_t>(body["seed"].integer_or(fresh_seed, INT64_MIN, INT64_MAX)),
          .min_p = body["min_p"].number_or(0, 0, 1)};
}

language::PenaltyOptions read_penalties(const Field& body, int64_t vocabulary) {
  const double as_in_llama_cpp = body["repeat_penalty"].number_or(1, 0.01, 100);
  language::PenaltyOptions penalties{.repetition =
                                         body["repetition_penalty"].number_or(as_in_llama_cpp, 0.01, 100),
                                     .presence = body["presence_penalty"].number_or(0, -2, 2),
                                     .frequency = body["frequency_penalty"].number_or(0, -2, 2)};
  for (const auto& [key, bias] : body["logit_bias"].members()) {
    language::TokenId token = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, token).ptr != end || token < 0 || token >= vocabulary)
      bias.fail("names no token; the tokens are 0 to " + std::to_string(vocabulary - 1));
    penalties.biases[token] = bias.number_or(0, -100, 100);
  }
  return penalties;
}

std::vector<std::string> read_stops(const Field& field) {
  std::vector<std::string> stops;
  for (const Field& stop : field.is_string() ? std::vector{field} : field.elements())
    stops.push_back(stop.string());
  try {
    language::require_valid_stops(stops);
  } catch (const language::Error& error) {
    field.fail(std::string("is invalid: ") + error.what());
  }
  return stops;
}

Request read_common(const Field& body, const ServedModel& model) {
  return {.choices = body["n"].integer_or(1, 1, max_choices),
          .sampling = read_sampling(body),
          .rules = {.stops = read_stops(body["stop"]),
                    .penalties = read_penalties(body, model.vocabulary),
                    .ignores_end_tokens = body["ignore_eos"].boolean_or(false)},
          .streams = body["stream"].boolean_or(false),
          .streams_usage = body["stream_options"]["include_usage"].boolean_or(false),
          .cache_scope = body["cache_salt"].string_or(""),
          .may_reuse = body["cache_prompt"].boolean_or(true)};
}

void add_prompt(Request& request, host::Tokens tokens, const Field& field, const ServedModel& model) {
  if (tokens.empty()) field.fail("has no tokens");
  if (std::ssize(tokens) > model.context)
    field.fail("takes " + std::to_string(tokens.size()) + " tokens, over the maximum context length of " +
                   std::to_string(model.context),
               "context_length_exceeded");
  request.prompts.push_back(std::move(tokens));
  const int64_t choices = std::ssize(request.prompts) * request.choices;
  if (choices > max_choices || choices * request.rules.top_logprobs.value_or(0) > max_logprobs_in_step)
    throw ApiError(400,
                   "a request may have " + std::to_string(max_choices) + " choices, and " +
                       std::to_string(max_logprobs_in_step) + " top_logprobs over all of them",
                   "invalid_value", "n");
}

host::Tokens read_prompt(const Field& prompt, const ServedModel& model) {
  if (!prompt.is_array())
    return model.codec.encode_prompt(prompt.string(), language::ControlTokens::as_tokens);
  host::Tokens tokens;
  for (const Field& token : prompt.elements())
    tokens.push_back(static_cast<language::TokenId>(token.integer(0, model.vocabulary - 1)));
  return tokens;
}

} // namespace

Request read_chat_request(const Field& body, const ServedModel& model) {
  refuse_fields(body, {"functions", "function_call", "audio", "web_search_options", "moderation"});
  for (const Field& kind : body["modalities"].elements())
    if (kind.string() != "text") kind.fail("is not supported; only 'text' is");
  Request request = read_common(body, model);
  request.is_chat = true;
  request.rules.max_tokens = body["max_completion_tokens"].integer_or(
      body["max_tokens"].integer_or(INT64_MAX, 0, INT64_MAX), 0, INT64_MAX);
  const int64_t top_logprobs = body["top_logprobs"].integer_or(0, 0, max_top_logprobs);
  if (body["logprobs"].boolean_or(false))
    request.rules.top_logprobs = top_logprobs;
  else if (top_logprobs > 0)
    body["top_logprobs"].fail("needs 'logprobs' to be true");

  const language::ChatPrompt prompt =
      render_chat(body, body["messages"].elements(), read_chat_options(body), model.codec);
  add_prompt(request, prompt.tokens, body["messages"], model);
  request.plan = read_reply_plan(body, prompt.form);
  request.plan.starts_in_reasoning = prompt.opens_reasoning;
  return request;
}

Request read_completion_request(const Field& body, const ServedModel& model) {
  refuse_fields(body, {"suffix", "tools"});
  Request request = read_common(body, model);
  if (body["best_of"].integer_or(1, 0, INT64_MAX) > request.choices) refuse_fields(body, {"best_of"});
  request.rules.max_tokens = body["max_tokens"].integer_or(usual_completion_tokens, 0, INT64_MAX);
  if (!body["logprobs"].is_null()) request.rules.top_logprobs = body["logprobs"].integer(0, max_top_logprobs);
  request.echoes = body["echo"].boolean_or(false);
  if (request.echoes && request.rules.top_logprobs)
    body["echo"].fail("does not go with 'logprobs', since a prompt's are not computed",
                      "unsupported_parameter");

  const Field prompt = body["prompt"];
  const std::vector<Field> listed = prompt.is_array() ? prompt.elements() : std::vector<Field>();
  const bool has_several = !listed.empty() && (listed[0].is_string() || listed[0].is_array());
  for (const Field& one : has_several ? listed : std::vector{prompt})
    add_prompt(request, read_prompt(one, model), one, model);
  request.plan = read_reply_plan(body, {});
  return request;
}

} // namespace fh::serving
