// Each command takes its options parsed, and throws on bad input.
#pragma once

#include "runtime/cli/program.h"
#include "runtime/generate/reply.h"
#include "runtime/serve/options.h"
#include "runtime/weights/file_guard.h"

#include <optional>

namespace fh::host {

/// The command line itself is wrong, as opposed to a file or a value that it names. The exit status is then
/// 2.
class UsageError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// The user stopped the command, which has saved its work.
class Interrupted : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// What every command is given.
struct Invocation {
  /// Tells the user something on stderr.
  void note(const std::string& message) const;
  /// Writes to stdout at once, and throws if that fails.
  void print(std::string_view text) const;

  const fh_model& model;
  Console console;
  std::string name;
  std::filesystem::path packed_file; // The packed file beside the executable.
  std::optional<std::filesystem::path> weights;
  int threads = 1;
  const fh_launch_table* launches = nullptr;
  Session::Watcher tracer = {}; // set by --trace
  /// This knows the files that the command line names. A command that derives other names declares and checks
  /// those itself.
  FileGuard files = {};
};

struct PackOptions {
  std::optional<std::filesystem::path> output;
};

struct RunOptions {
  std::string entry;
  std::optional<std::filesystem::path> inputs;
  std::filesystem::path outputs;
  NamedSizes sizes;
};

struct BenchOptions {
  std::optional<std::string> entry;
  std::optional<std::filesystem::path> recording;
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> new_tokens;
  std::vector<int64_t> depths; ///< The last one also serves all further sequences.
  std::optional<int64_t> sequences;
  std::optional<int64_t> repeat;
  bool json = false;
  bool profile = false;
  bool ceilings = false;
  std::optional<std::filesystem::path> profile_trace;
};

/// For `generate` and `chat`.
struct ReplyOptions {
  std::optional<std::string> system;
  std::optional<std::filesystem::path> tools;
  std::optional<std::filesystem::path> schema;
  std::vector<std::string> variables; ///< NAME=VALUE
  language::SamplingOptions sampling{.temperature = 0};
  ReplyRules rules;
  bool ids = false;
};

struct GenerateOptions {
  std::optional<std::string> prompt;
  std::optional<std::filesystem::path> prompt_file; ///< "-" stands for stdin.
  bool chat = false;
};

/// For `embed` and `score`.
struct EncodeOptions {
  std::filesystem::path file; ///< "-" stands for stdin.
  std::optional<std::string> prompt_name;
  std::optional<std::string> query;
};

struct ClassifyOptions {
  std::vector<std::string> files;
  std::optional<std::filesystem::path> labels;
  int64_t top = 1;
  bool json = false;
};

struct TranscribeOptions {
  enum class Format : uint8_t { text, srt, json };

  std::filesystem::path file;
  std::optional<std::string> language;
  bool translates = false;
  Format format = Format::text;
};

struct PerplexityOptions {
  std::optional<int64_t> window;
  int64_t windows = INT64_MAX;
  bool stepwise = false;
};

struct TrainOptions {
  std::filesystem::path data;
  std::filesystem::path out;
  std::optional<std::filesystem::path> tokenizer;
  std::optional<int64_t> steps;
  std::optional<int64_t> show;
  std::vector<std::string> assignments; ///< KEY=VALUE
  int64_t rank_timeout = 600;           ///< in seconds
  bool resume = false;
  bool has_threads = false; ///< --threads was given
};

struct PredictOptions {
  std::filesystem::path data;
  std::optional<std::filesystem::path> out;
  std::optional<std::filesystem::path> tensors;
  std::optional<std::filesystem::path> plot;
  std::optional<std::filesystem::path> scores;
  std::vector<std::string> assignments; ///< KEY=VALUE
  bool test = false;
};

void train(const Invocation& invocation, const TrainOptions& options);
void predict(const Invocation& invocation, const PredictOptions& options);
void pack(const Invocation& invocation, const PackOptions& options);
void run(const Invocation& invocation, const RunOptions& options);
void bench(const Invocation& invocation, const BenchOptions& options);
void generate(const Invocation& invocation, const GenerateOptions& options, const ReplyOptions& reply);
void chat(const Invocation& invocation, const ReplyOptions& options);
void serve(const Invocation& invocation, const serving::Options& options);
void embed(const Invocation& invocation, const EncodeOptions& options);
void score(const Invocation& invocation, const EncodeOptions& options);
void classify(const Invocation& invocation, const ClassifyOptions& options);
void transcribe(const Invocation& invocation, const TranscribeOptions& options);
/// Gives a function that transcribes the file and prints nothing, for `bench`.
std::function<void()> transcription_of(const Invocation& invocation, const std::filesystem::path& file);
void tokenize(const Invocation& invocation, const std::filesystem::path& file);
void perplexity(const Invocation& invocation, const std::filesystem::path& file,
                const PerplexityOptions& options);

} // namespace fh::host
