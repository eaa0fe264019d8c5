#include "runtime/speech/speech_tokens.h"

#include "runtime/text/json.h"

namespace fh::speech {

SpeechTokens SpeechTokens::read(const language::FileLookup& files, const std::string& origin,
                                int64_t vocabulary) {
  using language::Json;
  const std::optional<std::string_view> file = files("generation_config.json");
  if (!file)
    throw language::Error(origin + " lacks generation_config.json, which names the tokens of speech");
  const Json config = Json::parse(*file, origin + "/generation_config.json");
  const auto token = [&](const Json& value) {
    if (value.integer() < 0 || value.integer() >= vocabulary) value.fail("is not a token of the model");
    return static_cast<TokenId>(value.integer());
  };

  SpeechTokens tokens;
  tokens.start = token(config["decoder_start_token_id"]);
  const Json end = config["eos_token_id"];
  tokens.end = token(end.is_array() && end.elements().size() == 1 ? end.elements()[0] : end);
  tokens.no_timestamps = token(config["no_timestamps_token_id"]);
  if (tokens.no_timestamps <= tokens.end || tokens.first_timestamp() >= vocabulary)
    config["no_timestamps_token_id"].fail("does not lie between the end token and the timestamps");
  if (config["is_multilingual"].boolean_or(true)) {
    for (const auto& [code, value] : config["lang_to_id"].members()) {
      std::string bare = code;
      std::erase_if(bare, [](char c) { return c == '<' || c == '|' || c == '>'; });
      tokens.languages[bare] = token(value);
    }
    for (const auto& [task, value] : config["task_to_id"].members()) tokens.tasks[task] = token(value);
  }
  for (const Json& value : config["suppress_tokens"].elements()) tokens.suppressed.push_back(token(value));
  for (const Json& value : config["begin_suppress_tokens"].elements())
    tokens.suppressed_at_start.push_back(token(value));
  if (const Json limit = config["max_initial_timestamp_index"]; !limit.is_null())
    tokens.max_first_timestamp = token(limit);
  return tokens;
}

} // namespace fh::speech
