// The commands `embed` and `score`, which print a line of JSON for each line of a file.
#include "runtime/cli/parts.h"
#include "runtime/cli/text_input.h"
#include "runtime/cli/weight_source.h"
#include "runtime/data/lines.h"
#include "runtime/encode/vector_text.h"
#include "runtime/text/json.h"

#include <nlohmann/json.hpp>

namespace fh::host {
namespace {

/// An empty line is a text too, so that the lines of the output match those of the file.
void answer_lines(const Invocation& invocation, std::string_view rest, int64_t max_tokens,
                  const std::function<FramedText(std::string_view)>& frame,
                  const std::function<std::string(const FramedText&)>& answer) {
  std::vector<int64_t> blank, truncated;
  for (int64_t line = 1; !rest.empty(); ++line) {
    const std::string_view words = io::take_line(rest);
    const FramedText text = frame(words);
    if (words.find_first_not_of(" \t") == std::string_view::npos) blank.push_back(line);
    if (text.is_truncated) truncated.push_back(line);
    invocation.print(answer(text) + "\n");
  }
  const auto mention = [&](const std::string& what, const std::vector<int64_t>& lines) {
    if (!lines.empty())
      invocation.note(what + ": " + std::to_string(lines.size()) + ", the first in line " +
                      std::to_string(lines[0]));
  };
  mention("blank lines that were taken as texts", blank);
  mention("texts that were cut to " + std::to_string(max_tokens) + " tokens", truncated);
}

} // namespace

void embed(const Invocation& invocation, const EncodeOptions& options) {
  const std::string lines = read_text_input(invocation, options.file);
  const WeightSource source(invocation);
  const TextEncoder encoder = source.read_encoder("embed");
  const std::string prompt = encoder.prompt(options.prompt_name);
  Session session = source.open_session();
  answer_lines(
      invocation, lines, encoder.max_tokens(),
      [&](std::string_view line) { return encoder.frame(std::string(prompt).append(line)); },
      [&](const FramedText& text) { return json_array(encoder.embed(session, text)); });
}

void score(const Invocation& invocation, const EncodeOptions& options) {
  const std::string lines = read_text_input(invocation, options.file);
  const WeightSource source(invocation);
  const TextEncoder encoder = source.read_encoder("score");
  const std::string prompt = encoder.prompt(std::nullopt);
  const language::Json names =
      language::Json::parse(source.text_file("config.json").value_or("{}"), "config.json")["id2label"];
  Session session = source.open_session();
  const auto frame = [&](std::string_view line) {
    return options.query ? encoder.frame(prompt + *options.query, line)
                         : encoder.frame(std::string(prompt).append(line));
  };
  answer_lines(invocation, lines, encoder.max_tokens(), frame, [&](const FramedText& text) {
    const auto [logits, probabilities] = encoder.score(session, text);
    const auto best = std::ranges::max_element(logits) - logits.begin();
    const nlohmann::json label = names[std::to_string(best)].string_or("LABEL_" + std::to_string(best));
    return R"({"label":)" + label.dump() + R"(,"score":)" + json_number(probabilities[best]) +
           R"(,"logits":)" + json_array(logits) + "}";
  });
}

const EncoderPart fh_encoder_part = {embed, score};

} // namespace fh::host
