// The command `transcribe`, which prints each segment as soon as it is heard.
#include "runtime/cli/parts.h"
#include "runtime/cli/weight_source.h"
#include "runtime/speech/transcriber.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace fh::host {
namespace {

using speech::Segment;
using Format = TranscribeOptions::Format;

speech::Transcriber open_transcriber(const Invocation& invocation, speech::Request request) {
  const WeightSource source(invocation);
  const int64_t vocabulary = TokenEntry::next_of(invocation.model).vocabulary;
  speech::SpeechTokens tokens;
  source.read_text_files([&](const language::FileLookup& files, const std::string& origin) {
    tokens = speech::SpeechTokens::read(files, origin, vocabulary);
  });
  return {source.open_session(), source.read_codec().tokenizer(), tokens, std::move(request)};
}

std::string without_first_spaces(const std::string& text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

/// Gives HH:MM:SS,mmm.
std::string srt_time(double seconds) {
  const long long time = std::llround(seconds * 1000);
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%02lld:%02lld:%02lld,%03lld", time / 3'600'000, time / 60'000 % 60,
                time / 1000 % 60, time % 1000);
  return text.data();
}

/// A line break could end the cue, and players take an arrow for a time and brackets for markup. An invisible
/// word joiner between their characters keeps those text.
std::string srt_text(const std::string& text) {
  constexpr std::string_view word_joiner = "\xE2\x81\xA0";
  std::string safe;
  for (const char c : without_first_spaces(text)) {
    if (c == '>' && safe.ends_with("--")) safe += word_joiner;
    safe += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    if (c == '<' || c == '{') safe += word_joiner;
  }
  return safe;
}

/// `number` counts the segments from 1.
std::string spelt(const Segment& segment, int64_t number, Format format) {
  if (format == Format::text) return number == 1 ? without_first_spaces(segment.text) : segment.text;
  if (format == Format::srt)
    return std::to_string(number) + '\n' + srt_time(segment.start) + " --> " + srt_time(segment.end) + '\n' +
           srt_text(segment.text) + "\n\n";
  const nlohmann::ordered_json object = {
      {"start", segment.start}, {"end", segment.end}, {"text", segment.text}, {"tokens", segment.tokens}};
  return (number == 1 ? "\n" : ",\n") + object.dump();
}

} // namespace

void transcribe(const Invocation& invocation, const TranscribeOptions& options) {
  const Format format = options.format;
  speech::Recording recording(options.file, invocation.model);
  speech::Transcriber transcriber =
      open_transcriber(invocation, {options.language, options.translates, format != Format::text});
  if (format == Format::json) invocation.print(R"({"segments":[)");
  int64_t count = 0;
  const std::optional<std::string> language = transcriber.transcribe(
      recording, [&](const Segment& segment) { invocation.print(spelt(segment, ++count, format)); });
  if (format == Format::json)
    invocation.print("\n],\"language\":" + (language ? nlohmann::json(*language).dump() : "null") + "}\n");
  if (format == Format::text && count > 0) invocation.print("\n");
  if (count == 0)
    invocation.note(options.file.string() + (recording.length() == 0 ? " is empty" : " has no speech"));
}

std::function<void()> transcription_of(const Invocation& invocation, const std::filesystem::path& file) {
  const auto transcriber = std::make_shared<speech::Transcriber>(open_transcriber(invocation, {}));
  return [transcriber, file, &model = invocation.model] {
    speech::Recording recording(file, model);
    transcriber->transcribe(recording, [](const Segment&) {});
  };
}

const SpeechPart fh_speech_part = {transcribe, transcription_of};

} // namespace fh::host
