#include "runtime/cli/program.h"

#include "runtime/cli/media_options.h"
#include "runtime/cli/option_kinds.h"
#include "runtime/cli/parts.h"
#include "runtime/cli/serve_options.h"
#include "runtime/diagnostics/trace.h"
#include "runtime/session/compile_notice.h"

namespace fh::host {
namespace {

enum ExitStatus : uint8_t { success = 0, bad_input = 1, wrong_call = 2, interrupted = 130 };

/// Counts that size a buffer stay below this.
constexpr int64_t max_count = 100'000'000;

std::string describe_entries(const fh_model& model) {
  const auto list = [](std::span<const fh_tensor> tensors) {
    std::string text;
    for (const fh_tensor& tensor : tensors)
      text += (text.empty() ? "" : ", ") + std::string(tensor.name) +
              (tensor.is_optional != 0 ? "?: " : ": ") + type_text(tensor);
    return "(" + text + ")";
  };
  std::string text = "Entries:";
  for (const fh_entry& entry : entries_of(model))
    text += "\n  " + std::string(entry.name) + list(inputs_of(entry)) + " -> " + list(outputs_of(entry));
  if (model.size_count > 0) text += "\nSizes:";
  for (const fh_size& size : table(model.sizes, model.size_count))
    if (!std::string_view(size.name).starts_with(own_size_prefix))
      text +=
          "\n  " + std::string(size.name) + " " + std::to_string(size.min) + ".." + std::to_string(size.max);
  return text;
}

class CommandLine {
public:
  explicit CommandLine(Invocation& invocation)
      : invocation_(invocation), app_("A neural network, compiled by fhc.", invocation.name) {
    app_.require_subcommand(1);
    app_.footer(describe_entries(invocation.model));
    add_generate();
    add_chat();
    add_encoder_commands();
    add_classify();
    add_transcribe();
    add_serve();
    add_train();
    add_predict();
    add_run();
    add_bench();
    add_text_commands();
    add_pack();
    if (&fh_text_part == nullptr) hide({"generate", "chat", "tokenize", "perplexity"});
    const auto has_entry = [&](const char* name) {
      return find_named(entries_of(invocation.model), name) != nullptr;
    };
    for (const char* name : {"embed", "score"})
      if (&fh_encoder_part == nullptr || !has_entry(name)) hide({name});
    if (&fh_encoder_part != nullptr && !has_entry("next")) hide({"generate", "chat", "perplexity"});
    if (&fh_serving_part == nullptr || !(has_entry("next") || has_entry("embed"))) hide({"serve"});
    if (&fh_classifier_part == nullptr) hide({"classify"});
    if (&fh_speech_part == nullptr) hide({"transcribe"});
    if (&fh_speech_part != nullptr) hide({"generate"});
    if (needs_source(invocation.model)) hide({"chat", "perplexity"});
    if (&fh_training_part == nullptr) hide({"train", "predict"});
  }

  void execute(const std::vector<std::string>& arguments) {
    if (arguments.empty()) {
      invocation_.console.err << app_.help();
      throw UsageError("a command is required");
    }
    try {
      app_.parse(std::vector(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::CallForHelp&) {
      invocation_.print(app_.help());
      return;
    } catch (const CLI::ParseError& error) {
      throw UsageError(io::describe_wrong_call(app_, error));
    }

    fh_message message;
    if (fh_check_model(&invocation_.model, &message) != FH_OK) throw std::runtime_error(message.text);
    const auto print_trace = [this](const std::string& text) {
      if (app_.got_subcommand("run")) return invocation_.print(text);
      invocation_.console.err << text << std::flush;
    };
    if (traces_ || trace_file_) invocation_.tracer = tracer(invocation_.model, print_trace, trace_file_);
    check_files();
    action_();
  }

private:
  /// The help leaves out commands that the program lacks. They are still parsed, so that their error says
  /// why.
  void hide(std::initializer_list<const char*> commands) {
    for (const char* name : commands) app_.get_subcommand(name)->group("");
  }

  /// Declares the weights that the command will read, and checks its outputs against them. `train` and `pack`
  /// choose their own checkpoint, so they do both themselves.
  void check_files() {
    FileGuard& files = invocation_.files;
    if (!app_.got_subcommand("pack")) files.reads(invocation_.packed_file);
    if (app_.got_subcommand("train") || app_.got_subcommand("pack")) return;
    files.reads_weights(invocation_.weights.value_or(invocation_.model.checkpoint));
    if (!invocation_.weights) files.reads_weights(invocation_.packed_file);
    files.check();
  }

  CLI::App* add_command(const std::string& name, const std::string& help,
                        const std::vector<std::string>& examples, const std::function<void()>& action) {
    std::string footer = examples.size() == 1 ? "Example:" : "Examples:";
    const std::string start = "\n  ./" + invocation_.name + " " + name + " ";
    for (const std::string& example : examples) footer += start + example;
    CLI::App* command =
        app_.add_subcommand(name, help)->footer(footer)->callback([this, action] { action_ = action; });
    add_string(command, "--weights", "PATH", invocation_.weights,
               "A checkpoint or a .fhw file, in place of the weights that the program was built with");
    add_integer<int>(command, "--threads", invocation_.threads, 1, FH_MAX_THREADS,
                     "Default: one for each usable core (" + std::to_string(invocation_.threads) + ")");
    return command;
  }

  void add_trace_options(CLI::App* command) {
    command->add_flag("--trace", traces_,
                      "Print statistics of each named value and gradient; needs `fhc build --trace`");
    add_output(command, "--trace-file", trace_file_, invocation_.files,
               "Trace, and save those values as safetensors");
  }

  /// Returns the options that need a chat template.
  std::vector<CLI::Option*> add_reply_options(CLI::App* command) {
    add_trace_options(command);
    add_integer(command, "--max-tokens", reply_.rules.max_tokens, 0, INT64_MAX,
                "The longest reply. Default: until an end token or a full context");
    add_real(command, "--temperature", reply_.sampling.temperature,
             "Default: 0, which takes the likeliest token");
    add_integer(command, "--top-k", reply_.sampling.top_k, 0, INT64_MAX,
                "Sample among the N likeliest tokens. Default: 0, for all");
    add_real(command, "--top-p", reply_.sampling.top_p,
             "Sample among the likeliest tokens that hold this share. Default: 1");
    add_real(command, "--min-p", reply_.sampling.min_p,
             "Sample among the tokens that are at least this share as likely as the likeliest. Default: 0");
    add_real(command, "--repetition-penalty", reply_.rules.penalties.repetition,
             "Divides the logits of the tokens that the text has. Default: 1");
    add_real(command, "--presence-penalty", reply_.rules.penalties.presence,
             "Is subtracted from the logits of the tokens that the reply has. Default: 0");
    add_real(command, "--frequency-penalty", reply_.rules.penalties.frequency,
             "The same, once for each time. Default: 0");
    add_list(command, "--stop", "TEXT", reply_.rules.stops, "End the reply before this text");
    add_integer<uint64_t>(command, "--seed", reply_.sampling.seed, 0, UINT64_MAX, "For sampling. Default: 0");
    add_input(command, "--schema", reply_.schema, invocation_.files,
              "A JSON Schema, which each reply is made to fit");
    command->add_flag("--ids", reply_.ids, "Print token ids, not text");
    command->add_flag_callback(
        "--no-speculation", [this] { reply_.rules.speculates = false; },
        "Do not guess tokens from the text so far; the reply is the same");
    return {add_string(command, "--system", "TEXT", reply_.system,
                       "The system prompt. Default: the chat template's"),
            add_input(command, "--tools", reply_.tools, invocation_.files,
                      "A JSON array of the functions that the model may call"),
            add_list(command, "--variable", "NAME=VALUE", reply_.variables,
                     "A variable of the chat template, such as enable_thinking=false")};
  }

  void add_generate() {
    CLI::App* command = add_command("generate", "Continue a text, or answer one message",
                                    {"--prompt 'Once upon a time' --max-tokens 64 --temperature 0.8",
                                     "--chat --prompt 'Why is the sky blue?'"},
                                    [this] { text_part().generate(invocation_, generate_, reply_); });
    CLI::Option* prompt =
        add_string(command, "--prompt", "TEXT", generate_.prompt, "The text or the message");
    add_input(command, "--prompt-file", generate_.prompt_file, invocation_.files,
              "The same from a file, or with - from stdin")
        ->excludes(prompt);
    CLI::Option* as_chat =
        command->add_flag("--chat", generate_.chat, "Put the prompt into the checkpoint's chat template");
    for (CLI::Option* option : add_reply_options(command)) option->needs(as_chat);
  }

  void add_chat() {
    add_reply_options(add_command("chat", "Hold a conversation, one message for each line of stdin",
                                  {"--system 'Answer in one sentence.'"},
                                  [this] { text_part().chat(invocation_, reply_); }));
  }

  void add_encoder_commands() {
    const auto add_file = [this](CLI::App* command) {
      add_input(command, "--file", encode_.file, invocation_.files, "One text a line; - is stdin")
          ->required();
    };
    CLI::App* command = add_command("embed", "Print a vector for each line of a file", {"--file lines.txt"},
                                    [this] { encoder_part().embed(invocation_, encode_); });
    add_file(command);
    add_string(command, "--prompt-name", "NAME", encode_.prompt_name,
               "Put this prompt of the checkpoint, such as query, before each text");

    command = add_command("score", "Classify each line of a file, or rate it as an answer to a query",
                          {"--file reviews.txt", "--query 'Why is the sky blue?' --file passages.txt"},
                          [this] { encoder_part().score(invocation_, encode_); });
    add_file(command);
    add_string(command, "--query", "TEXT", encode_.query,
               "The first text of a pair, of which each line is the second");
  }

  void add_classify() {
    CLI::App* command = add_command("classify", "Print the likeliest class of each picture",
                                    {"cat.jpg dog.png", "--top 5 --json cat.jpg"},
                                    [this] { classifier_part().classify(invocation_, classify_); });
    add_classify_options(command, classify_, invocation_.files);
  }

  void add_transcribe() {
    CLI::App* command = add_command("transcribe", "Print the words of a recording",
                                    {"talk.mp3", "talk.mp3 --format srt > talk.srt"},
                                    [this] { speech_part().transcribe(invocation_, transcribe_); });
    add_transcribe_options(command, transcribe_, invocation_.files);
  }

  void add_serve() {
    CLI::App* command =
        add_command("serve", "Answer requests of OpenAI's API; a language model also offers a chat page",
                    {"--port 8080", "--host 0.0.0.0 --api-key \"$KEY\" --allow-host llm.example.org"},
                    [this] { serving_part().serve(invocation_, serve_); });
    add_serve_options(command, serve_);
  }

  static void add_assignments(CLI::App* command, std::vector<std::string>& assignments,
                              const std::string& help) {
    const auto take = [&assignments](const std::string& text) {
      if (text.find('=') == std::string::npos) throw UsageError("--set takes KEY=VALUE, not '" + text + "'");
      assignments.push_back(text);
    };
    add_text(command, "--set", "KEY=VALUE", help + "; may be repeated", take)->take_all();
  }

  void add_train() {
    CLI::App* command = add_command("train", "Train the model on a file of data",
                                    {"--data hour.csv --out bike.safetensors --steps 500",
                                     "--data hour.csv --out bike.safetensors --steps 1000 --resume"},
                                    [this] { training_part().train(invocation_, train_); });
    command->get_option("--weights")
        ->description("A checkpoint to start from, in place of the one that the program was built with");
    command->get_option("--threads")->each([this](const std::string&) { train_.has_threads = true; });
    add_input(command, "--data", train_.data, invocation_.files,
              "A CSV file, a text, JSONL, a folder of pictures, or safetensors")
        ->required();
    add_string(command, "--out", "CHECKPOINT", train_.out,
               "The safetensors file to write; metrics, scores and plots go beside it");
    add_integer(command, "--show", train_.show, 1, INT64_MAX,
                "Print this example of a JSONL file with its trained tokens marked, and do not train");
    add_integer(command, "--steps", train_.steps, 0, max_count,
                "The step to stop at. Default: the setting train.steps");
    add_assignments(command, train_.assignments,
                    "Change the rate, the schedule, the steps, the split, or how the file is read");
    add_string(command, "--tokenizer", "PATH", train_.tokenizer,
               "A tokenizer.json, its folder, or `bytes`. Default: the checkpoint's, or without one bytes");
    add_integer(
        command, "--rank-timeout", train_.rank_timeout, 1, max_count,
        "Under MPI, the seconds that a rank waits for the others before it ends the job. Default: 600");
    CLI::Option* resume = command->add_flag("--resume", train_.resume, "Go on from the checkpoint in --out");
    add_trace_options(command);
    command->get_option("--overwrite")->description("Replace the checkpoint in --out")->excludes(resume);
  }

  void add_predict() {
    CLI::App* command = add_command("predict", "Forecast a series, or predict for each row of a file",
                                    {"--data hour.csv --weights bike.safetensors --plot forecast.svg"},
                                    [this] { training_part().predict(invocation_, predict_); });
    add_input(command, "--data", predict_.data, invocation_.files, "Of the kind that the model trains on")
        ->required();
    add_output(command, "--out", predict_.out, invocation_.files,
               "CSV for a series, a table or pictures (default: stdout), otherwise safetensors");
    CLI::Option* test = command->add_flag("--test", predict_.test,
                                          "Predict for the test part, or for all that training did not see");
    add_output(command, "--scores", predict_.scores, invocation_.files,
               "With --test: write the scores of each series, class or target, as CSV")
        ->needs(test);
    add_assignments(command, predict_.assignments, "Change how the file is read");
    add_output(command, "--tensors", predict_.tensors, invocation_.files,
               "For a CSV file: also write all the entry's outputs, as safetensors");
    add_output(command, "--plot", predict_.plot, invocation_.files,
               "For a series: draw the last forecast, as SVG");
    add_trace_options(command);
  }

  void add_run() {
    const std::string entry = invocation_.model.entry_count > 0 ? invocation_.model.entries[0].name : "ENTRY";
    CLI::App* command = add_command("run", "Call an entry on tensors from a file",
                                    {entry + " --inputs in.safetensors --outputs out.safetensors"},
                                    [this] { run(invocation_, run_); });
    command->footer(command->get_footer() + "\n" + app_.get_footer());
    add_string(command, "ENTRY", "", run_.entry, "One of those below")->required();
    add_input(command, "--inputs", run_.inputs, invocation_.files,
              "A safetensors file with a tensor for each input");
    add_output(command, "--outputs", run_.outputs, invocation_.files,
               "The safetensors file to write; optional with --trace");
    add_trace_options(command);
    const auto take_size = [this](const std::string& text) {
      const size_t equals = text.rfind('=');
      if (equals == std::string::npos) throw UsageError("--size takes NAME=N, not '" + text + "'");
      const std::string name = text.substr(0, equals);
      run_.sizes[name] = parse_integer<int64_t>("--size " + name, text.substr(equals + 1), 0, INT64_MAX);
    };
    add_text(command, "--size", "NAME=N", "A size that no input shows. Default: its minimum", take_size)
        ->take_all();
  }

  void add_bench() {
    CLI::App* command = add_command("bench", "Measure the speed",
                                    {"--threads 2 --json", "--profile --profile-trace trace.json"},
                                    [this] { bench(invocation_, bench_); });
    add_string(command, "--entry", "NAME", bench_.entry, "Time this entry alone");
    add_integer(command, "--prompt-tokens", bench_.prompt_tokens, 0, max_count,
                "Tokens of prefill. Default: 512, or what fits");
    add_integer(command, "--new-tokens", bench_.new_tokens, 0, max_count,
                "Tokens of decode. Default: 64, or what fits");
    const auto take_depth = [this](const std::string& text) {
      bench_.depths.clear();
      for (const std::string& part : CLI::detail::split(text, ','))
        bench_.depths.push_back(parse_integer<int64_t>("--depth", part, 0, max_count));
    };
    add_text(command, "--depth", "N[,N...]",
             "Tokens in the cache before each, for each sequence; the last serves the rest. Default: 0",
             take_depth);
    add_input(command, "--recording", bench_.recording, invocation_.files, "Time `transcribe` on this file");
    add_integer(command, "--sequences", bench_.sequences, 1, max_count,
                "Decode so many at once; needs as many --slots. Default: 1");
    add_integer(command, "--repeat", bench_.repeat, 1, max_count,
                "Timed runs, after a warm-up. Default: 5, or more for a quick entry");
    command->add_flag("--json", bench_.json, "Print one JSON object");
    CLI::Option* profile = command->add_flag(
        "--profile", bench_.profile, "Also time each kernel, and set it against the machine's ceilings");
    CLI::Option* trace = add_output(command, "--profile-trace", bench_.profile_trace, invocation_.files,
                                    "Profile, and write what each thread did as a trace that Perfetto opens");
    command->add_flag("--ceilings", bench_.ceilings, "Measure only the machine's arithmetic and memory")
        ->excludes(profile, trace);
  }

  void add_text_commands() {
    CLI::App* command = add_command("tokenize", "Print a file's token ids", {"--file story.txt"},
                                    [this] { text_part().tokenize(invocation_, text_file_); });
    add_input(command, "--file", text_file_, invocation_.files, "UTF-8 text")->required();

    command = add_command("perplexity", "Score a text as llama-perplexity does",
                          {"--file wiki.test.raw --windows 20"},
                          [this] { text_part().perplexity(invocation_, text_file_, perplexity_); });
    add_input(command, "--file", text_file_, invocation_.files, "UTF-8 text")->required();
    add_integer(command, "--window", perplexity_.window, 3, max_count,
                "Tokens in a window. Default: 512, or what fits");
    add_integer(command, "--windows", perplexity_.windows, 1, INT64_MAX,
                "Stop after this many. Default: all");
    command->add_flag("--stepwise", perplexity_.stepwise,
                      "Score a token at a time, as `generate` runs: slower, in little memory");
  }

  void add_pack() {
    CLI::App* command =
        add_command("pack", "Write the packed weights, from which the program starts at once",
                    {"--weights tuned.safetensors -o tuned.fhw"}, [this] { pack(invocation_, pack_); });
    command->get_option("--weights")
        ->description("A checkpoint. Default: the one that the program's packed file came from");
    io::add_overwrite_flag(*command, [this] { invocation_.files.allow_overwriting(); });
    add_string(command, "-o,--output", "FILE", pack_.output, "Default: " + invocation_.packed_file.string());
  }

  Invocation& invocation_;
  CLI::App app_;
  std::function<void()> action_;

  GenerateOptions generate_;
  ReplyOptions reply_;
  EncodeOptions encode_;
  ClassifyOptions classify_;
  TranscribeOptions transcribe_;
  serving::Options serve_;
  TrainOptions train_;
  PredictOptions predict_;
  RunOptions run_;
  BenchOptions bench_;
  std::filesystem::path text_file_;
  PerplexityOptions perplexity_;
  PackOptions pack_;
  bool traces_ = false;
  std::optional<std::filesystem::path> trace_file_;
};

} // namespace

void Invocation::note(const std::string& message) const {
  console.err << name + ": " + message + "\n" << std::flush;
}

void Invocation::print(std::string_view text) const {
  if (!(console.out << text << std::flush)) throw std::runtime_error("cannot write to stdout");
}

int run_program(const fh_model& model, const std::filesystem::path& executable,
                const std::vector<std::string>& arguments, const Console& console,
                const fh_launch_table* launches) {
  Invocation invocation{.model = model,
                        .console = console,
                        .name = executable.filename(),
                        .packed_file = executable.string() + ".fhw",
                        .threads = fh_default_threads(),
                        .launches = launches};
  invocation.files.reads(executable);
  const CompileNotice notice(std::bind_front(&Invocation::note, &invocation));
  try {
    CommandLine(invocation).execute(arguments);
    return success;
  } catch (const UsageError& error) {
    invocation.note(std::string("error: ") + error.what() + "\nRun with --help for more.");
    return wrong_call;
  } catch (const Interrupted& stop) {
    invocation.note(stop.what());
    return interrupted;
  } catch (const std::bad_alloc&) {
    invocation.note("error: out of memory");
  } catch (const std::exception& error) {
    invocation.note(std::string("error: ") + error.what());
  }
  return bad_input;
}

} // namespace fh::host
