// The command line of the compiler.
#include "compiler/driver/options.h"
#include "compiler/hub/download.h"
#include "compiler/import/cpp/families.h"
#include "compiler/toolchain/toolchain.h"
#include "compiler/tools/check/check.h"
#include "compiler/tools/explain/explain.h"
#include "compiler/tools/export/export.h"
#include "compiler/tools/inspect/inspect.h"
#include "compiler/tools/quantize/quantize.h"
#include "fh/formats/formats.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/core/files.h"
#include "runtime/support/command_line.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/Signals.h>

#include <csignal>
#include <iostream>

namespace {

constexpr int bad_input = 1;
constexpr int wrong_call = 2;
constexpr int max_slots = 256;
constexpr const char* checkpoint_kinds = "DIR|FILE|hf:ORG/NAME";

void add_setting_options(CLI::App& command, fhc::ModelOptions& model) {
  const CLI::Validator is_assignment(
      [](const std::string& text) {
        return text.find('=') == std::string::npos ? "'" + text + "' is not KEY=VALUE" : "";
      },
      "");
  command.add_option("--config", model.config, "Settings, over those of the checkpoint")
      ->type_name("FILE.toml");
  command.add_option("--set", model.assignments, "A setting, over those of --config; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->check(is_assignment);
  fh::io::add_overwrite_flag(command, [&model] { model.overwrites = true; });
  command.add_option("-I", model.include_folders, "A folder of the model's headers; may be repeated")
      ->type_name("DIR")
      ->allow_extra_args(false);
}

void add_onnx_options(CLI::App& command, fh::onnx::EntryOptions& options) {
  const auto add = [&](const std::string& flag, const std::string& form,
                       std::map<std::string, std::string>& table, const std::string& help) {
    const auto take = [&table, flag, form](const std::vector<std::string>& texts) {
      for (const llvm::StringRef text : texts) {
        if (!text.contains('=')) throw CLI::ValidationError(flag, "'" + text.str() + "' is not " + form);
        table[text.rsplit('=').first.str()] = text.rsplit('=').second;
      }
    };
    command.add_option_function<std::vector<std::string>>(flag, take, help)
        ->type_name(form)
        ->allow_extra_args(false)
        ->group("For an ONNX file; each may be repeated");
  };
  add("--dim", "NAME=[MIN:]MAX", options.bounds, "The bounds of a named dimension");
  add("--fix", "INPUT=N,...", options.fixed, "Make an input a constant");
  add("--state", "OUTPUT=INPUT", options.states, "Feed an output back to an input in the next call");
}

void add_model_options(CLI::App& command, fhc::ModelOptions& model) {
  const auto sets = [&model](const std::string& key) {
    return [&model, key](const std::string& value) { model.assignments.push_back(key + "=" + value); };
  };
  command
      .add_option("model", model.source,
                  "The model's C++ or ONNX file; by default that of the checkpoint's family")
      ->type_name("MODEL");
  add_onnx_options(command, model.onnx);
  command.add_option("--weights", model.weights, "A checkpoint; without one, parameters get seeded values")
      ->type_name(checkpoint_kinds);
  command.final_callback([&model] {
    if (model.source.empty() && model.weights.empty())
      throw CLI::RequiredError("a model's file or --weights");
  });
  add_setting_options(command, model);
  command
      .add_option("--data", model.data,
                  "A table or a folder of pictures, whose columns and classes fill in missing settings")
      ->type_name("FILE");
  command
      .add_option_function<std::string>("--context", sets("context"),
                                        "The most tokens that a language model holds")
      ->type_name("N")
      ->check(CLI::Range(1, std::numeric_limits<int32_t>::max()).description(""));
  command
      .add_option_function<std::string>("--kv-cache", sets("kv_cache"),
                                        "The type of a language model's cache")
      ->type_name("")
      ->check(CLI::IsMember({"f32", "f16", "bf16", "int8"}));
  command
      .add_option_function<std::string>(
          "--quantize", sets("quantize"),
          "The format for float matrices: a type of `fhc quantize`, or the model's own")
      ->type_name("TYPE")
      ->transform([](const std::string& name) { return llvm::StringRef(name).lower(); });
  command.add_flag_callback(
      "--float-activations", [&model] { model.assignments.emplace_back("quantize_activations=false"); },
      "Multiply quantized weights by activations as they are, not rounded to 8 bits");
  command.add_flag("--row-scales", model.has_row_scales,
                   "Round activations with one scale for each row, which is faster against int8 weights");
}

void add_library_options(CLI::App& build, fhc::LibraryOptions& library) {
  const std::string group = "For --emit static and shared";
  build.add_option("--name", library.name, "The prefix of the symbols; by default the output's name")
      ->type_name("NAME")
      ->group(group);
  build.add_option("--entry", library.entries, "An entry to keep; may be repeated. By default, all")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->group(group);
  build
      .add_flag("--embed-weights", library.embeds_weights,
                "Put the weights into the library, not into a file")
      ->group(group);
  build
      .add_flag("--optional-inputs", library.keeps_optional_inputs,
                "Let the functions take the inputs that are otherwise zeros")
      ->group(group);
  build.add_flag("--text", library.has_text, "Also write a library with the tokenizer, sampling and chat")
      ->group(group);
}

void add_target_options(CLI::App& command, std::string& target, bool& allows_tf32) {
  command.add_option("--target", target, "The instruction set")
      ->type_name("")
      ->capture_default_str()
      ->check(
          CLI::IsMember({"native", "x86-64", "x86-64-v1", "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4",
                         "x86-64-v4+vnni", "x86-64-v4+bf16", "aarch64", "cuda", "cuda:sm_80", "cuda:sm_90"}));
  command.add_flag("--tf32", allows_tf32,
                   "Let a GPU's matmuls and attention round to tf32, or to the 16 bits of their weights");
}

void add_size_option(CLI::App& command, std::map<std::string, int64_t>& sizes) {
  const auto take_sizes = [&sizes](const std::vector<std::string>& texts) {
    for (const llvm::StringRef text : texts)
      if (const auto [name, number] = text.rsplit('='); number.getAsInteger(10, sizes[name.str()]))
        throw CLI::ValidationError("--size", "'" + text.str() + "' is not NAME=N");
  };
  command
      .add_option_function<std::vector<std::string>>("--size", take_sizes,
                                                     "Fix a run-time size; may be repeated")
      ->type_name("NAME=N")
      ->allow_extra_args(false);
}

void add_threads_option(CLI::App& command, int& threads) {
  threads = fh_default_threads();
  command.add_option("--threads", threads, "By default, one for each core")
      ->type_name("N")
      ->check(CLI::Range(1, int{FH_MAX_THREADS}).description(""));
}

void add_build(CLI::App& app, fhc::BuildOptions& options) {
  CLI::App& build = *app.add_subcommand("build", "Compile a model into a program or a library");
  build.footer("Examples:\n"
               "  fhc build --weights hf:HuggingFaceTB/SmolLM2-135M-Instruct -o smol\n"
               "  fhc build models/tft.cpp --config models/tft.toml -o tft");
  add_model_options(build, options.model);
  build.add_option("-o,--output", options.output, "The program; its packed weights go to OUT.fhw")
      ->required()
      ->type_name("OUT");
  build.add_option("--depfile", options.model.depfile, "Write what OUT depends on, for Make or Ninja")
      ->type_name("FILE");
  add_target_options(build, options.target, options.allows_tf32);
  build
      .add_option("--slots", options.slots, "The sequences that a language model holds at once, for `serve`")
      ->type_name("N")
      ->capture_default_str()
      ->check(CLI::Range(1, max_slots).description(""));
  build.add_flag("--trace", options.traces, "Make a program whose commands take --trace");
  build
      .add_flag("--mpi", options.uses_mpi,
                "Link Open MPI, so that `mpirun -n N OUT train` shares each batch out")
      ->excludes("--trace");
  build.add_flag("--time-passes", options.times_passes, "Print the time of each pass and step to stderr");
  build
      .add_option("--print-after", options.printed_passes,
                  "Print the graph after this pass to stderr; may be repeated")
      ->type_name("PASS")
      ->allow_extra_args(false);
  build
      .add_option("--emit", options.emit,
                  "A program, a library with its headers, or an earlier stage as text")
      ->type_name("")
      ->capture_default_str()
      ->check(CLI::IsMember({"exe", "static", "shared", "mlir", "llvm", "asm", "ptx"}));
  add_library_options(build, options.library);
}

void add_check(CLI::App& app, fhc::CheckOptions& options) {
  CLI::App& check = *app.add_subcommand("check", "Find the first value of a model that is wrong");
  check.footer("Examples:\n"
               "  fhc check models/llama.cpp --weights SmolLM2-135M-Instruct --entry logits --trace\n"
               "  fhc check models/llama.cpp --weights SmolLM2-135M-Instruct --against dump.safetensors\n"
               "  fhc check models/tft.cpp --config models/tft.toml --target cuda --against native");
  add_model_options(check, options.model);
  add_target_options(check, options.target, options.allows_tf32);
  check.add_option("--entry", options.entry, "One entry, not all")->type_name("NAME");
  check.add_option("--inputs", options.inputs, "A safetensors file, in place of seeded inputs")
      ->type_name("FILE");
  add_size_option(check, options.sizes);
  check
      .add_option("--against", options.against,
                  "Another target, or named values in safetensors; by default the f64 evaluator")
      ->type_name("TARGET|FILE");
  check.add_flag("--trace", options.traces, "Print statistics of each named value and gradient");
  check.add_option("--trace-file", options.trace_file, "Trace, and save those values as safetensors")
      ->type_name("FILE")
      ->each([&options](const std::string&) { options.traces = true; });
  check.add_flag("--kernels", options.checks_kernels, "Check each kernel, even if the results agree");
  check.add_flag("--no-gradients", options.skips_gradients, "Skip the finite differences");
  check.add_flag("--allow-zeros", options.allows_zeros, "Let named values be all zero");
  check.add_flag("--allow-infinities", options.allows_infinities, "Let named values hold infinities");
  check
      .add_option("--tolerance", options.tolerance,
                  "The relative error in norm; by default it follows the types")
      ->type_name("X")
      ->check(CLI::NonNegativeNumber.description(""));
}

void add_explain(CLI::App& app, fhc::ExplainOptions& options) {
  CLI::App& explain =
      *app.add_subcommand("explain", "Show a model's kernels, their work and the memory plan");
  explain.footer(
      "Examples:\n"
      "  fhc explain models/llama.cpp --config models/qwen2.5-0.5b.toml --entry next --size chunk=1\n"
      "  fhc explain models/tft.cpp --config models/tft.toml --html tft.html");
  add_model_options(explain, options.model);
  add_target_options(explain, options.target, options.allows_tf32);
  explain.add_option("--entry", options.entry, "One entry, not all")->type_name("NAME");
  add_size_option(explain, options.sizes);
  explain.add_option("--html", options.html, "Write a page with the graph, in place of the text")
      ->type_name("FILE");
  explain.add_flag("--json", options.json, "Print one JSON object, in place of the text");
}

void add_quantize(CLI::App& app, fhc::QuantizeOptions& options) {
  std::vector<std::string> types, gguf_types;
  for (const fh::Format& format : fh::formats::writable()) {
    types.emplace_back(format.name.view());
    if (!format.has_header()) gguf_types.push_back(types.back());
  }
  CLI::App& quantize = *app.add_subcommand("quantize", "Save a checkpoint with quantized weights");
  quantize.footer("Example: fhc quantize SmolLM2-135M-Instruct --type q4_0 -o smol.gguf");
  quantize.add_option("weights", options.model.weights, "A checkpoint of floats")
      ->required()
      ->type_name(checkpoint_kinds);
  quantize.add_option("--type", options.type, "INT8 is saved as safetensors, and the others as GGUF")
      ->required()
      ->type_name("")
      ->transform(CLI::IsMember(types, CLI::ignore_case));
  quantize.add_option("-o,--output", options.output, "The new checkpoint")->required()->type_name("FILE");
  quantize
      .add_option("--model", options.model.source,
                  "The model, which supplies GGUF's names; by default that of the checkpoint's family")
      ->type_name("MODEL.cpp");
  add_setting_options(quantize, options.model);
  quantize
      .add_option("--output-type", options.output_type,
                  "GGUF: the type of the matrix that gives the logits; by default at least q6_k")
      ->type_name("TYPE")
      ->transform(CLI::IsMember(gguf_types, CLI::ignore_case).description(""));
  quantize.add_flag("--vectors", options.includes_vectors,
                    "INT8: quantize vectors too, with one scale for each");
  add_threads_option(quantize, options.threads);
}

void add_export(CLI::App& app, fhc::ExportOptions& options) {
  std::vector<std::string> types{"f32"};
  for (const fh::Format& format : fh::formats::writable())
    if (!format.has_header()) types.emplace_back(format.name.view());
  CLI::App& command = *app.add_subcommand("export", "Save a tuned model or its adapter for other tools");
  command.footer("Examples:\n"
                 "  fhc export tuned.safetensors --as merged -o tuned.gguf\n"
                 "  fhc export tuned.safetensors --as peft -o tuned-adapter");
  command.add_option("weights", options.model.weights, "What `train` wrote, or another adapter")
      ->required()
      ->type_name("CHECKPOINT");
  command
      .add_option("--as", options.kind, "An adapter for PEFT or for llama.cpp, or the weights with it added")
      ->required()
      ->type_name("")
      ->check(CLI::IsMember({"peft", "gguf", "merged"}));
  command
      .add_option("-o,--output", options.output,
                  "Merged weights go into a .gguf file, a .safetensors file or a folder")
      ->required()
      ->type_name("PATH");
  command.add_option("--type", options.type, "Of the matrices in a merged GGUF file; by default q8_0")
      ->type_name("TYPE")
      ->transform(CLI::IsMember(types, CLI::ignore_case).description(""));
  command.add_option("--model", options.model.source, "By default that of the checkpoint's family")
      ->type_name("MODEL.cpp");
  add_setting_options(command, options.model);
  add_threads_option(command, options.threads);
}

void add_inspect(CLI::App& app, fhc::InspectOptions& options) {
  CLI::App& inspect =
      *app.add_subcommand("inspect", "List a checkpoint's tensors, and flag the suspect ones");
  inspect.footer("Example: fhc inspect SmolLM2-135M-Instruct --filter embed_tokens --row 42");
  inspect.add_option("weights", options.weights, "A checkpoint")->required()->type_name(checkpoint_kinds);
  inspect
      .add_option("--filter", options.filters,
                  "Only names that hold this text, or match it if it has a *; may be repeated")
      ->type_name("TEXT")
      ->allow_extra_args(false);
  inspect.add_option("--row", options.row, "Only this index of the first axis, with its values")
      ->type_name("N")
      ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""));
  inspect.add_flag("--json", options.json, "Print one JSON object");
  inspect.add_flag("--strict", options.is_strict, "Exit with 1 on NaN, infinity or a matrix of zeros");
}

/// Downloads the weights if they are on the Hub, and finds the model's file if none was named.
void find_inputs(fhc::ModelOptions& model) {
  const auto require_family = [&model](const std::filesystem::path& config) {
    if (model.source.empty()) fhc::source_of_family(model, fh::io::read_settings(config));
  };
  model.weights = fhc::hub::local_checkpoint(model.weights, require_family);
  // An ONNX file is both a model and its checkpoint.
  if (model.source.empty() && fh::onnx::OnnxFile::recognises(model.weights)) model.source = model.weights;
  if (model.weights.empty() && fh::onnx::OnnxFile::recognises(model.source)) model.weights = model.source;
  if (model.source.empty())
    model.source = fhc::choose_source(model, fh::io::Checkpoint::unverified(model.weights));
}

int run(int argc, char** argv) {
  CLI::App app("An ahead-of-time compiler for neural networks", "fhc");
  app.set_version_flag("--version", "fhc " FHC_VERSION);
  app.require_subcommand(1);
  fhc::BuildOptions build;
  fhc::QuantizeOptions quantize;
  add_build(app, build);
  fhc::CheckOptions check;
  add_check(app, check);
  fhc::ExplainOptions explain;
  add_explain(app, explain);
  add_quantize(app, quantize);
  fhc::ExportOptions exported;
  add_export(app, exported);
  fhc::InspectOptions inspect;
  add_inspect(app, inspect);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    std::cerr << "fhc: error: " << fh::io::describe_wrong_call(app, error) << "\nRun with --help for more.\n";
    return wrong_call;
  }
  if (app.got_subcommand("inspect")) {
    inspect.weights = fhc::hub::local_checkpoint(inspect.weights);
    return fhc::inspect(inspect) ? 0 : bad_input;
  }
  if (app.got_subcommand("check")) {
    find_inputs(check.model);
    return fhc::check(check) ? 0 : bad_input;
  }
  if (app.got_subcommand("build")) {
    build.model.depfile_target = build.output;
    find_inputs(build.model);
    fhc::build(build);
  } else if (app.got_subcommand("explain")) {
    find_inputs(explain.model);
    fhc::explain(explain);
  } else if (app.got_subcommand("export")) {
    find_inputs(exported.model);
    fhc::export_checkpoint(exported);
  } else {
    quantize.model.weights = fhc::hub::local_checkpoint(quantize.model.weights);
    fhc::quantize(quantize);
  }
  return 0;
}

/// LLVM cannot pass on an exception, so a failed allocation ends the process at once.
[[noreturn]] void end_out_of_memory(void* /*data*/, const char* /*reason*/, bool /*wants_diagnostics*/) {
  std::fputs("fhc: error: out of memory\n", stderr);
  std::_Exit(bad_input);
}

} // namespace

int main(int argc, char** argv) {
  fh_reserve_standard_streams();
  llvm::sys::PrintStackTraceOnErrorSignal(argv[0]);
  llvm::install_bad_alloc_error_handler(end_out_of_memory);
  llvm::install_out_of_memory_new_handler();
  std::signal(SIGXFSZ, SIG_IGN); // so that a write past the file size limit is an error, with a message
  try {
    return run(argc, argv);
  } catch (const fhc::AlreadyReported&) {
    return bad_input;
  } catch (const std::exception& error) {
    std::cerr << "fhc: error: " << error.what() << '\n';
    return bad_input;
  }
}
