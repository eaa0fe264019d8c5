// The options of `classify` and `transcribe`.
#pragma once

#include "runtime/cli/option_kinds.h"

namespace fh::host {

inline void add_classify_options(CLI::App* command, ClassifyOptions& options, FileGuard& files) {
  const auto take = [&](const std::string& file) { files.reads(options.files.emplace_back(file)); };
  add_text(command, "FILE", "", "Pictures, as JPEG or PNG", take)
      ->expected(1, CLI::detail::expected_max_vector_size)
      ->allow_extra_args()
      ->required();
  add_integer(command, "--top", options.top, 1, INT64_MAX, "Print so many classes for each. Default: 1");
  add_input(command, "--labels", options.labels, files,
            "The names of the classes, one a line or in a config.json. Default: the checkpoint's");
  command->add_flag("--json", options.json, "Print a JSON object for each");
}

inline void add_transcribe_options(CLI::App* command, TranscribeOptions& options, FileGuard& files) {
  add_input(command, "FILE", options.file, files, "A recording, as WAV, FLAC or MP3")
      ->type_name("")
      ->required();
  add_string(command, "--language", "CODE", options.language, "Such as en or fr. Default: detected");
  command->add_flag("--translate", options.translates, "Give the words in English");
  add_text(command, "--format", "NAME", "text, srt or json. Default: text", [&](const std::string& name) {
    constexpr std::array<std::string_view, 3> names = {"text", "srt", "json"};
    const auto* found = std::ranges::find(names, name);
    if (found == names.end()) throw UsageError("--format takes text, srt or json, not '" + name + "'");
    options.format = static_cast<TranscribeOptions::Format>(found - names.begin());
  });
}

} // namespace fh::host
