#include "runtime/serve/metrics.h"

namespace fh::serving {

std::string metrics_text(const Engine::Statistics& engine, const std::map<int, int64_t>& responses,
                         int64_t connections) {
  std::string text;
  const auto describe = [&](const std::string& name, const std::string& type, const std::string& help) {
    text += "# HELP fhc_" + name + " " + help + "\n# TYPE fhc_" + name + " " + type + "\n";
  };
  const auto sample = [&](const std::string& name, auto value) {
    text += "fhc_" + name + " " + std::to_string(value) + "\n";
  };
  const auto add = [&](const std::string& name, int64_t value, const std::string& help) {
    describe(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample(name, value);
  };
  add("slots", engine.slots, "Sequences that the model can hold.");
  add("replies_running", engine.running, "Replies that have a slot.");
  add("replies_waiting", engine.unfinished - engine.running, "Replies in the queue.");
  add("connections", connections, "Open connections.");
  add("steps_total", engine.steps, "Calls of the model.");
  add("fed_tokens_total", engine.fed_tokens, "Tokens that went through the model.");
  add("prompt_tokens_total", engine.prompt_tokens, "Tokens in the prompts of replies that have begun.");
  add("cached_prompt_tokens_total", engine.reused_tokens, "Those of them that were found in a slot.");
  add("generated_tokens_total", engine.generated_tokens, "Tokens that were sampled.");
  describe("time_to_first_token_seconds", "summary", "From the queue to a request's first token.");
  sample("time_to_first_token_seconds_sum", engine.first_token_seconds);
  sample("time_to_first_token_seconds_count", engine.first_tokens);
  describe("responses_total", "counter", "Responses, by HTTP status; 499 counts the clients that left.");
  for (const auto& [status, count] : responses)
    sample("responses_total{status=\"" + std::to_string(status) + "\"}", count);
  return text;
}

} // namespace fh::serving
