#include "runtime/serve/completions.h"

#include "runtime/serve/metrics.h"
#include "runtime/serve/response.h"
#include "runtime/text/tools/chat_guide.h"

#include <deque>

namespace fh::serving {
namespace {

/// A recurrent model has no context of its own, but a reply must end.
constexpr int64_t unlimited_context = 1 << 16;
/// A connection that waits for tokens checks this often whether its client has left.
constexpr std::chrono::milliseconds patience{100};

std::unique_ptr<language::TokenGuide> guide_for(const Request& request,
                                                const language::schema::LazyTokenTrie& trie) {
  if (!request.plan.content && request.plan.tools.empty()) return nullptr;
  if (request.is_chat) return std::make_unique<language::ChatGuide>(request.plan, trie);
  return std::make_unique<language::schema::Constraint>(request.plan.content, trie);
}

} // namespace

Completions::Completions(std::string model_name, language::Codec codec, host::TokenConsumer model,
                         const Options& options)
    : model_name_(std::move(model_name)), codec_(std::move(codec)), engine_(std::move(model), options),
      model_{codec_, engine_.next().past_size ? engine_.next().context : unlimited_context,
             engine_.next().vocabulary},
      trie_(codec_) {}

Service::Work Completions::accept(const std::string& path, const Field& body) {
  Request request = (path == chat_path ? read_chat_request : read_completion_request)(body, model_);
  // The trie is made here, so that the other replies need not wait for it.
  if (request.plan.content || request.plan.calls) trie_.get();
  return [this, request = std::move(request)](Connection& connection) { complete(request, connection); };
}

void Completions::complete(const Request& request, Connection& connection) {
  std::deque<language::Sampler> samplers;
  std::vector<std::unique_ptr<language::TokenGuide>> guides;
  std::deque<host::Reply> replies;
  std::vector<host::Reply*> pointers;
  for (const host::Tokens& prompt : request.prompts) {
    language::SamplingOptions sampling = request.sampling;
    for (int64_t choice = 0; choice < request.choices; ++choice, ++sampling.seed) {
      host::Reply& reply = replies.emplace_back(
          model_.codec, model_.context, host::Prompt{prompt, !request.is_chat}, request.rules,
          samplers.emplace_back(sampling), guides.emplace_back(guide_for(request, trie_)).get());
      reply.cache_scope = request.cache_scope;
      reply.may_reuse = request.may_reuse;
      pointers.push_back(&reply);
    }
  }

  Response response(request, model_.codec.tokenizer(), model_name_);
  Engine::Job job(engine_, std::move(pointers), request.streams);
  if (request.streams) connection.begin_stream("text/event-stream");
  while (!response.is_complete()) {
    connection.require_open();
    std::string events;
    for (const Engine::Update& update : job.wait(patience)) events += response.add(update);
    connection.write_to_stream(events);
  }
  if (!request.streams) return connection.respond(200, json_type, response.finish());
  connection.write_to_stream(response.finish());
  connection.end_stream();
}

std::string Completions::metrics() const {
  const Engine::Statistics engine = engine_.statistics();
  Metrics metrics;
  metrics.add("slots", engine.slots, "Sequences that the model can hold.");
  metrics.add("replies_running", engine.running, "Replies that have a slot.");
  metrics.add("replies_waiting", engine.unfinished - engine.running, "Replies in the queue.");
  metrics.add("steps_total", engine.steps, "Calls of the model.");
  metrics.add("fed_tokens_total", engine.fed_tokens, "Tokens that went through the model.");
  metrics.add("prompt_tokens_total", engine.prompt_tokens,
              "Tokens in the prompts of replies that have begun.");
  metrics.add("cached_prompt_tokens_total", engine.reused_tokens, "Those of them that were found in a slot.");
  metrics.add("generated_tokens_total", engine.generated_tokens, "Tokens that were sampled.");
  metrics.describe("time_to_first_token_seconds", "summary", "From the queue to a request's first token.");
  metrics.sample("time_to_first_token_seconds_sum", engine.first_token_seconds);
  metrics.sample("time_to_first_token_seconds_count", engine.first_tokens);
  return metrics.text;
}

} // namespace fh::serving
