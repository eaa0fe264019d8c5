#include "runtime/cli/bench_report.h"
#include "runtime/cli/parts.h"
#include "runtime/cli/weight_source.h"
#include "runtime/generate/prefix_cache.h"
#include "runtime/session/seeding.h"
#include "runtime/session/valid_indices.h"
#include "runtime/support/atomic_file.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace fh::host {
namespace {

using std::to_string;

// These defaults follow llama-bench, so that the figures can be compared.
constexpr int64_t default_prompt_tokens = 512;
constexpr int64_t default_new_tokens = 64;
constexpr int64_t default_repeat = 5;

// Without --repeat, a quick entry runs for this long, so that there are enough samples for the 99.9th
// percentile.
constexpr double seconds_per_entry = 1;
constexpr size_t max_default_samples = 100'000;

using Seconds = std::vector<double>;

double seconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Uses the nearest-rank method, so the result is always a time that was measured.
double quantile(Seconds samples, double share) {
  const auto rank = static_cast<int64_t>(std::ceil(share * static_cast<double>(samples.size())));
  std::nth_element(samples.begin(), samples.begin() + rank - 1, samples.end());
  return samples[rank - 1];
}

Latency latency_of(std::string entry, const Seconds& samples) {
  return {std::move(entry), samples.size(), quantile(samples, 0.5) * 1e6, quantile(samples, 0.999) * 1e6};
}

/// Runs the timed calls of an entry, under a profiler if there is one.
void observe(Profiler* profiler, const std::string& name, const fh_entry& entry,
             const std::function<void()>& calls) {
  if (profiler != nullptr) return profiler->record(name, entry, calls);
  calls();
}

Distribution indices_below(int64_t limit) {
  return {FH_FILL_UNIFORM, static_cast<double>(limit - 1) / 2, static_cast<double>(limit) / 2};
}

Tokens random_tokens(int64_t count, const TokenEntry& next, std::string_view seed) {
  Tokens tokens(count);
  fill_seeded(std::as_writable_bytes(std::span(tokens)), FH_I32, indices_below(next.vocabulary), seed);
  return tokens;
}

int64_t fit(const char* flag, std::optional<int64_t> given, int64_t usual, int64_t depth, int64_t context) {
  if (!given) return std::min(usual, context - depth);
  if (*given <= context - depth) return *given;
  throw std::runtime_error(std::string(flag) + " " + to_string(*given) + " at depth " + to_string(depth) +
                           " does not fit the context of " + to_string(context));
}

/// The slots of a language model, each of which holds some tokens before every timed run.
class BenchSlots {
public:
  BenchSlots(const Invocation& invocation, std::vector<int64_t> depths)
      : model_(TokenConsumer::of(WeightSource(invocation).open_session())), cache_(model_, /*snapshots=*/0),
        depths_(std::move(depths)) {}

  /// Gives each of the first `count` slots its depth, and nothing after it.
  void rewind(int64_t count) {
    for (int64_t slot = 0; slot < count; ++slot) {
      // The last token of a prompt is never reused, so this one is not fed.
      const Tokens text = random_tokens(depths_[slot] + 1, model_.next(), "depth");
      cache_.load(slot, {text});
      append(slot, TokenSpan(text).first(depths_[slot]).subspan(cache_.tokens_in(slot).size()));
    }
  }

  void append(int64_t slot, TokenSpan tokens) {
    for (int64_t first = 0; first < std::ssize(tokens); first += model_.next().max_count)
      feed({{slot, 0, tokens.subspan(first, std::min(model_.next().max_count, std::ssize(tokens) - first))}});
  }

  /// Gives each slot one of the tokens.
  void step(TokenSpan tokens) {
    std::vector<LanguageModel::Feed> feeds;
    for (const language::TokenId& token : tokens) feeds.push_back({std::ssize(feeds), 0, {&token, 1}});
    feed(std::move(feeds));
  }

private:
  void feed(std::vector<LanguageModel::Feed> feeds) {
    for (LanguageModel::Feed& one : feeds) one.past = std::ssize(cache_.tokens_in(one.slot));
    model_.feed(feeds, /*likeliest=*/1); // as `generate` does by default
    for (const LanguageModel::Feed& one : feeds) cache_.extend(one.slot, one.tokens);
  }

  LanguageModel model_;
  PrefixCache cache_;
  std::vector<int64_t> depths_;
};

std::vector<int64_t> depths_of(const BenchOptions& options, const fh_model& model, const TokenEntry& next) {
  const int64_t sequences = options.sequences.value_or(1);
  if (sequences > std::max<int64_t>(model.slot_count, 1))
    throw std::runtime_error("--sequences " + to_string(sequences) +
                             " needs a program that was built with --slots " + to_string(sequences) +
                             " or more");
  if (std::ssize(options.depths) > sequences)
    throw UsageError("--depth has more numbers than there are --sequences");
  std::vector<int64_t> depths = options.depths;
  depths.resize(sequences, depths.empty() ? 0 : depths.back());
  if (const int64_t deepest = std::ranges::max(depths); deepest >= next.context)
    throw std::runtime_error("--depth " + to_string(deepest) + " leaves no room in the context of " +
                             to_string(next.context));
  return depths;
}

Report bench_language_model(const Invocation& invocation, const BenchOptions& options, const TokenEntry& next,
                            Profiler* profiler) {
  const std::vector<int64_t> depths = depths_of(options, invocation.model, next);
  const int64_t sequences = std::ssize(depths);
  const Tokens prompt = random_tokens(
      fit("--prompt-tokens", options.prompt_tokens, default_prompt_tokens, depths[0], next.context), next,
      "prompt");
  const int64_t steps =
      fit("--new-tokens", options.new_tokens, default_new_tokens, std::ranges::max(depths), next.context);
  const Tokens replies = random_tokens(steps * sequences, next, "reply");

  BenchSlots slots(invocation, depths);
  Report report{.threads = invocation.threads, .depth = depths[0], .sequences = sequences};
  const auto tokens_per_second = [&](const char* phase, int64_t slot_count, const Tokens& tokens,
                                     const auto& feed) {
    slots.rewind(slot_count);
    feed(); // the warm-up
    Seconds runs;
    for (int64_t run = 0; run < options.repeat.value_or(default_repeat); ++run) {
      slots.rewind(slot_count);
      observe(profiler, phase, *next.entry, [&] { runs.push_back(seconds_of(feed)); });
    }
    return static_cast<double>(tokens.size()) / quantile(runs, 0.5);
  };

  if (!prompt.empty())
    report.rates.push_back({"prefill", "prompt_tokens", std::ssize(prompt),
                            tokens_per_second("prefill", 1, prompt, [&] { slots.append(0, prompt); })});
  if (steps > 0) {
    Seconds times;
    const auto decode = [&] {
      for (int64_t step = 0; step < steps; ++step)
        times.push_back(
            seconds_of([&] { slots.step(TokenSpan(replies).subspan(step * sequences, sequences)); }));
    };
    report.rates.push_back(
        {"decode", "new_tokens", steps, tokens_per_second("decode", sequences, replies, decode)});
    report.latencies.push_back(latency_of(next.entry->name, Seconds(times.begin() + steps, times.end())));
  }
  return report;
}

Distribution valid_values(const fh_entry& entry, int64_t input, const Sizes& sizes) {
  std::optional<int64_t> limit;
  for (const fh_index_check& check : table(entry.index_checks, entry.index_check_count))
    if (check.input == input)
      limit = std::min(limit.value_or(INT64_MAX), fh_evaluate(&check.limit, sizes.data()));
  const bool is_real = entry.inputs[input].dtype <= FH_F16;
  return is_real ? Distribution{FH_FILL_UNIFORM, 0, 1} : indices_below(limit.value_or(2));
}

Latency bench_entry(Session& session, const fh_entry& entry, std::optional<int64_t> repeat,
                    Profiler* profiler) {
  const Sizes sizes = largest_sizes(session.model(), entry);
  std::vector<Tensor> tensors;
  tensors.reserve(entry.input_count + entry.output_count);
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (int64_t i = 0; i < entry.input_count; ++i) {
    Tensor& input = tensors.emplace_back(entry.inputs[i], sizes);
    if (entry.inputs[i].is_optional == 0)
      fill_seeded(input.bytes, input.dtype, valid_values(entry, i, sizes), input.name);
    inputs.push_back(input.bytes.data());
  }
  move_into_range(entry, sizes, tensors);
  for (const fh_tensor& output : outputs_of(entry))
    outputs.push_back(tensors.emplace_back(output, sizes).bytes.data());

  const auto call = [&] { session.call(entry, sizes, inputs, outputs); };
  session.reset_state();
  call(); // the warm-up
  Seconds samples;
  double total = 0;
  observe(profiler, entry.name, entry, [&] {
    while (std::ssize(samples) < repeat.value_or(default_repeat) ||
           (!repeat && total < seconds_per_entry && samples.size() < max_default_samples))
      total += samples.emplace_back(seconds_of(call));
  });
  return latency_of(entry.name, samples);
}

Report bench_entries(const Invocation& invocation, const BenchOptions& options, Profiler* profiler) {
  Session session = WeightSource(invocation).open_session();
  Report report{.threads = invocation.threads};
  for (const fh_entry& entry : options.entry ? table(&require_entry(invocation.model, *options.entry), 1)
                                             : entries_of(invocation.model))
    // At its bounds this entry would be given a picture of hundreds of megapixels.
    if (options.entry || std::string_view(entry.name) != "prepare_image")
      report.latencies.push_back(bench_entry(session, entry, options.repeat, profiler));
  return report;
}

Report bench_recording(const Invocation& invocation, const BenchOptions& options) {
  const std::function<void()> transcribe = speech_part().transcription_of(invocation, *options.recording);
  transcribe(); // the warm-up
  Seconds samples(options.repeat.value_or(default_repeat));
  for (double& sample : samples) sample = seconds_of(transcribe);
  Report report{.threads = invocation.threads};
  report.latencies.push_back(latency_of("transcribe", samples));
  return report;
}

bool has_token_options(const BenchOptions& options) {
  return options.prompt_tokens || options.new_tokens || !options.depths.empty() || options.sequences;
}

/// A model that was not meant to be a language model may well have an entry named `next`.
std::optional<TokenEntry> next_if_language_model(const fh_model& model, const BenchOptions& options) {
  try {
    return TokenEntry::next_of(model);
  } catch (const std::runtime_error&) {
    if (has_token_options(options)) throw;
    return std::nullopt;
  }
}

Report measure(const Invocation& invocation, const BenchOptions& options, Profiler* profiler) {
  if (options.recording) return bench_recording(invocation, options);
  const std::optional<TokenEntry> next =
      options.entry ? std::nullopt : next_if_language_model(invocation.model, options);
  if (!next) return bench_entries(invocation, options, profiler);
  Report report = bench_language_model(invocation, options, *next, profiler);
  if (const fh_entry* step = find_named(entries_of(invocation.model), "train")) {
    Session session = WeightSource(invocation).open_session();
    report.latencies.push_back(bench_entry(session, *step, options.repeat, profiler));
  }
  return report;
}

Report measure_with_profile(const Invocation& invocation, const BenchOptions& options) {
  if (invocation.launches == nullptr) throw std::runtime_error("this program has no table of its kernels");
  // The trace is opened first, so that a bad path is reported before the work is done.
  std::optional<io::AtomicFile> trace;
  if (options.profile_trace) trace.emplace(*options.profile_trace);

  Profiler profiler(invocation.model, *invocation.launches, trace.has_value());
  Report report = measure({profiler.model(), invocation.console, invocation.name, invocation.packed_file,
                           invocation.weights, invocation.threads},
                          options, &profiler);
  report.profiles = profiler.finish();
  if (!trace) return report;
  trace->append(as_trace(report.profiles, *invocation.launches));
  trace->commit();
  for (const Profile& profile : report.profiles)
    if (profile.traced_calls < profile.calls)
      invocation.note("the trace of " + profile.name + " holds the first " + to_string(profile.traced_calls) +
                      " of its " + to_string(profile.calls) + " calls");
  return report;
}

fh_instruction_set instruction_set_of(const fh_model& model) {
  if (model.device != nullptr || model.instruction_set_count == 0) return {"", model.cpu_features};
  int64_t chosen = 0;
  fh_message message;
  if (fh_choose_instruction_set(&model, &chosen, &message) != FH_OK) throw std::runtime_error(message.text);
  return model.instruction_sets[chosen];
}

} // namespace

void bench(const Invocation& invocation, const BenchOptions& options) {
  if (options.entry && has_token_options(options))
    throw UsageError("--entry does not go with --prompt-tokens, --new-tokens, --depth or --sequences");
  const bool profiles = options.profile || options.profile_trace;
  if (options.recording && (options.entry || has_token_options(options) || profiles))
    throw UsageError("--recording goes only with --repeat and --json");
  if (profiles && options.sequences > 1) throw UsageError("--profile does not go with several --sequences");
  if ((profiles || options.ceilings) && invocation.model.device != nullptr)
    throw std::runtime_error(
        "--profile and --ceilings measure a CPU, but this program runs on a GPU; time its "
        "kernels with NVIDIA's nsys, and see their work with `fhc explain`");
  Report report{.threads = invocation.threads};
  if (profiles)
    report = measure_with_profile(invocation, options);
  else if (!options.ceilings)
    report = measure(invocation, options, nullptr);
  const fh_instruction_set running = instruction_set_of(invocation.model);
  report.instruction_set = running.name;
  if (profiles || options.ceilings) report.ceilings = measure_ceilings(running.features, invocation.threads);
  invocation.print(options.json ? as_json(report) : as_text(report));
}

} // namespace fh::host
