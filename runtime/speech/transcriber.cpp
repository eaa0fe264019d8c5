// This is Whisper's sequential long-form decoding, with windows that are cut at pauses and not at timestamps.
// With a window of 30 s, the cut is at the quietest moment from 20 to 30 s, and the next window begins there.
#include "runtime/speech/transcriber.h"

#include "runtime/support/excerpt.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fh::speech {
namespace {

/// Anything fainter is at most the dither of 16 bits.
bool is_sound(float sample) { return std::abs(sample) >= 1e-4F; }

/// Noise makes a model invent a few words, such as "Thank you", while it also says that there is no speech.
/// So the words must be likelier than that. A long text need only pass Whisper's own, milder test.
bool is_invented(const Hypothesis& words, double no_speech_probability) {
  constexpr size_t max_invented_tokens = 16;
  if (words.tokens.size() > max_invented_tokens)
    return no_speech_probability > 0.6 && words.mean_log_probability < -1;
  return no_speech_probability > std::max(0.5, std::exp(words.mean_log_probability));
}

/// Gives the middle of the quietest fifth of a second between two positions, and of equal ones the last.
int64_t pause_between(std::span<const float> samples, int64_t first, int64_t end, int64_t rate) {
  const int64_t width = std::max<int64_t>(rate / 5, 1);
  int64_t quietest = (first + end) / 2;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t at = first; at + width <= end; at += (width + 9) / 10) {
    const std::span<const float> part = samples.subspan(at, width);
    if (const double energy = std::inner_product(part.begin(), part.end(), part.begin(), 0.0);
        energy <= least) {
      least = energy;
      quietest = at + (width / 2);
    }
  }
  return quietest;
}

int64_t window_of(const fh_model& model) {
  const fh_entry& entry = host::require_entry(model, "spectrogram");
  if (entry.input_count != 1 || entry.inputs[0].dtype != FH_F32 || entry.inputs[0].rank != 1 ||
      entry.inputs[0].shape[0].term_count != 0 || entry.inputs[0].shape[0].constant == 0)
    throw std::runtime_error("the entry 'spectrogram' must take one f32 vector of a fixed length");
  return entry.inputs[0].shape[0].constant;
}

/// The tokens of text between two timestamps. Times count samples from the window's start.
struct Stretch {
  int64_t start = 0;
  std::optional<int64_t> end;
  host::Tokens text;
};

std::vector<Stretch> stretches_of(const host::Tokens& sampled, const SpeechTokens& tokens, int64_t rate) {
  std::vector<Stretch> stretches(1);
  for (const TokenId token : sampled) {
    Stretch& last = stretches.back();
    if (token < tokens.end) last.text.push_back(token);
    if (!tokens.is_timestamp(token)) continue;
    const int64_t time = (token - tokens.first_timestamp()) * rate / SpeechTokens::timestamps_in_second;
    if (last.text.empty()) {
      last.start = time;
    } else {
      last.end = time;
      stretches.push_back({time, {}, {}});
    }
  }
  if (stretches.back().text.empty()) stretches.pop_back();
  return stretches;
}

} // namespace

Transcriber::Transcriber(host::Session session, language::Tokenizer tokenizer, const SpeechTokens& tokens,
                         Request request)
    : session_(std::make_shared<host::Session>(std::move(session))), tokenizer_(std::move(tokenizer)),
      tokens_(tokens), request_(std::move(request)), window_(window_of(session_->model())),
      decoder_(host::TokenConsumer::of(session_), tokens) {
  if (request_.translates && !tokens_.tasks.contains("translate"))
    throw std::runtime_error("the checkpoint cannot translate");
  if (!request_.language || tokens_.languages.contains(*request_.language) || request_.language == "en")
    return;
  std::string known;
  for (const auto& [code, token] : tokens_.languages) known += ' ' + code;
  throw std::runtime_error("the checkpoint has no language " + io::excerpt(*request_.language) + "; it has" +
                           (known.empty() ? " only en" : known));
}

std::optional<Hypothesis> Transcriber::hear(std::span<const float> samples, bool has_timestamps,
                                            std::optional<std::string>& language) {
  if (std::ranges::none_of(samples, is_sound)) return std::nullopt;
  std::vector<float> padded(samples.begin(), samples.end());
  padded.resize(window_);
  const fh_entry& entry = host::require_entry(session_->model(), "spectrogram");
  const std::vector<host::Tensor> features = session_->call(
      entry.name, {{entry.inputs[0].name, "f32", {window_}, std::as_bytes(std::span(padded))}});
  std::vector<io::TensorView> views(features.size());
  std::ranges::transform(features, views.begin(), &host::Tensor::view);
  session_->call("encode_source", views);

  const WindowDecoder::Opening opening = decoder_.open();
  const std::string spoken = language.value_or(opening.language);
  host::Tokens prompt;
  if (tokens_.languages.contains(spoken)) prompt.push_back(tokens_.languages.at(spoken));
  if (const auto task = tokens_.tasks.find(request_.translates ? "translate" : "transcribe");
      task != tokens_.tasks.end())
    prompt.push_back(task->second);
  if (!has_timestamps) prompt.push_back(tokens_.no_timestamps);
  Hypothesis heard = decoder_.decode(prompt, has_timestamps);
  if (is_invented(heard, opening.no_speech_probability)) return std::nullopt;
  language = spoken;
  return heard;
}

std::optional<std::string> Transcriber::transcribe(Recording& recording,
                                                   const std::function<void(const Segment&)>& take) {
  const int64_t rate = recording.rate();
  const bool is_long = recording.length() > window_;
  std::optional<std::string> language = request_.language;
  for (int64_t start = 0, heard = 0; start < recording.length(); start += heard) {
    const std::span<const float> samples =
        recording.samples(*session_, start, std::min(window_, recording.length() - start));
    // A model can put off its first timestamp by only a second, so a window does not begin with more silence.
    heard = (std::ranges::find_if(samples, is_sound) - samples.begin()) - (rate / 2);
    if (is_long && heard > 0) continue;
    // Timestamps can be a second off, so a cut by them would lose or repeat words. A pause is safe.
    heard = std::ssize(samples);
    if (start + heard < recording.length())
      heard = std::max<int64_t>(pause_between(samples, heard * 2 / 3, heard, rate), 1);
    const std::optional<Hypothesis> words =
        hear(samples.first(heard), is_long || request_.needs_timestamps, language);
    if (!words) continue;

    // If the model stops before the window's end, what remains is heard again.
    const std::vector<Stretch> stretches = stretches_of(words->tokens, tokens_, rate);
    const int64_t covered = stretches.empty() ? heard : stretches.back().end.value_or(heard);
    const bool expects_more = words->tokens.size() > 1 && tokens_.is_timestamp(words->tokens.end()[-2]);
    if (covered < heard - (expects_more ? rate / 2 : 2 * rate) && (is_long || expects_more))
      heard = std::max<int64_t>(
          pause_between(samples, std::max(covered - (rate / 2), covered / 2), covered + (rate / 2), rate), 1);

    const auto seconds = [&](int64_t time) {
      return static_cast<double>(start + std::min(time, heard)) / static_cast<double>(rate);
    };
    for (const Stretch& stretch : stretches)
      take({seconds(stretch.start), seconds(stretch.end.value_or(heard)), stretch.text,
            tokenizer_.decode(stretch.text)});
  }
  return language;
}

} // namespace fh::speech
