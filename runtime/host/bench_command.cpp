#include "runtime/host/language_model.h"
#include "runtime/host/profile_report.h"
#include "runtime/host/seeding.h"
#include "runtime/host/weight_source.h"
#include "runtime/io/atomic_file.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace fh::host {
namespace {

using std::to_string;

// As llama-bench has them.
constexpr int64_t default_prompt_tokens = 512;
constexpr int64_t default_new_tokens = 64;
constexpr int64_t default_repeat = 5;

// Without --repeat, a quick entry runs until its tail means something.
constexpr double seconds_per_entry = 1;
constexpr size_t max_default_samples = 100'000;

using Seconds = std::vector<double>;

double seconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// By nearest rank, so always a time that was measured.
double quantile(Seconds samples, double share) {
  const auto rank = static_cast<int64_t>(std::ceil(share * static_cast<double>(samples.size())));
  std::nth_element(samples.begin(), samples.begin() + rank - 1, samples.end());
  return samples[rank - 1];
}

struct Rate {
  std::string phase;
  std::string count_key;
  int64_t tokens;
  double tokens_per_second;
};

struct Latency {
  Latency(std::string entry, const Seconds& samples)
      : entry(std::move(entry)), calls(samples.size()), median_us(quantile(samples, 0.5) * 1e6),
        p999_us(quantile(samples, 0.999) * 1e6) {}

  std::string entry;
  size_t calls;
  double median_us;
  double p999_us;
};

struct Report {
  int threads = 1;
  std::string instruction_set; ///< empty with a GPU
  int64_t depth = 0;
  std::vector<Rate> rates;
  std::vector<Latency> latencies;
  std::optional<Ceilings> ceilings;
  std::vector<Profile> profiles;
};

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

Report bench_language_model(const Invocation& invocation, const BenchOptions& options, const TokenEntry& next,
                            Profiler* profiler) {
  const int64_t depth = options.depth.value_or(0);
  if (depth >= next.context)
    throw std::runtime_error("--depth " + to_string(depth) + " leaves no room in the context of " +
                             to_string(next.context));
  const Tokens prompt =
      random_tokens(fit("--prompt-tokens", options.prompt_tokens, default_prompt_tokens, depth, next.context),
                    next, "prompt");
  const Tokens reply = random_tokens(
      fit("--new-tokens", options.new_tokens, default_new_tokens, depth, next.context), next, "reply");

  LanguageModel model(WeightSource(invocation).open_session());
  model.keep_likeliest(1); // as `generate` does by default
  model.append(random_tokens(depth, next, "depth"));
  Report report{.threads = invocation.threads, .depth = depth};
  const auto tokens_per_second = [&](const char* phase, const Tokens& tokens, const auto& feed) {
    model.rewind(depth);
    feed(); // the warm-up
    Seconds runs;
    for (int64_t run = 0; run < options.repeat.value_or(default_repeat); ++run) {
      model.rewind(depth);
      observe(profiler, phase, *next.entry, [&] { runs.push_back(seconds_of(feed)); });
    }
    return static_cast<double>(tokens.size()) / quantile(runs, 0.5);
  };

  if (!prompt.empty())
    report.rates.push_back({"prefill", "prompt_tokens", std::ssize(prompt),
                            tokens_per_second("prefill", prompt, [&] { model.append(prompt); })});
  if (!reply.empty()) {
    Seconds steps;
    const auto decode = [&] {
      for (const text::TokenId& token : reply)
        steps.push_back(seconds_of([&] { model.append({&token, 1}); }));
    };
    report.rates.push_back(
        {"decode", "new_tokens", std::ssize(reply), tokens_per_second("decode", reply, decode)});
    report.latencies.emplace_back(next.entry->name, Seconds(steps.begin() + std::ssize(reply), steps.end()));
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
    fill_seeded(input.bytes, input.dtype, valid_values(entry, i, sizes), input.name);
    inputs.push_back(input.bytes.data());
  }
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
  return {entry.name, samples};
}

Report bench_entries(const Invocation& invocation, const BenchOptions& options, Profiler* profiler) {
  Session session = WeightSource(invocation).open_session();
  Report report{.threads = invocation.threads};
  for (const fh_entry& entry : options.entry ? table(&require_entry(invocation.model, *options.entry), 1)
                                             : entries_of(invocation.model))
    report.latencies.push_back(bench_entry(session, entry, options.repeat, profiler));
  return report;
}

std::string as_json(const Report& report) {
  std::ostringstream json;
  json << R"({"threads": )" << report.threads;
  if (!report.instruction_set.empty())
    json << R"(, "instruction_set": )" << std::quoted(report.instruction_set);
  if (!report.rates.empty()) json << R"(, "depth": )" << report.depth;
  for (const Rate& rate : report.rates)
    json << ", " << std::quoted(rate.count_key) << ": " << rate.tokens << ", "
         << std::quoted(rate.phase + "_tokens_per_s") << ": " << rate.tokens_per_second;
  json << R"(, "entries": {)";
  for (const Latency& latency : report.latencies)
    json << (&latency == report.latencies.data() ? "" : ", ") << std::quoted(latency.entry)
         << R"(: {"calls": )" << latency.calls << R"(, "median_us": )" << latency.median_us
         << R"(, "p999_us": )" << latency.p999_us << "}";
  json << "}";
  if (report.ceilings) json << R"(, "ceilings": )" << as_json(*report.ceilings);
  if (report.ceilings && !report.profiles.empty())
    json << R"(, "profile": )" << as_json(report.profiles, *report.ceilings);
  json << "}\n";
  return json.str();
}

std::string as_text(const Report& report) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(1) << "threads: " << report.threads << "\n";
  if (!report.instruction_set.empty()) text << "instruction set: " << report.instruction_set << "\n";
  for (const Rate& rate : report.rates)
    text << rate.phase << ": " << rate.tokens_per_second << " tokens/s (" << rate.tokens
         << " tokens at depth " << report.depth << ")\n";
  for (const Latency& latency : report.latencies)
    text << latency.entry << ": median " << latency.median_us << " us, p99.9 " << latency.p999_us << " us ("
         << latency.calls << " calls)\n";
  if (!report.ceilings) return text.str();
  text << as_text(*report.ceilings);
  for (const Profile& profile : report.profiles) text << as_text(profile, *report.ceilings);
  return text.str();
}

/// A model that was not meant to be a language model may well have an entry named `next`.
std::optional<TokenEntry> next_if_language_model(const fh_model& model, const BenchOptions& options) {
  try {
    return TokenEntry::next_of(model);
  } catch (const std::runtime_error&) {
    if (options.prompt_tokens || options.new_tokens || options.depth) throw;
    return std::nullopt;
  }
}

Report measure(const Invocation& invocation, const BenchOptions& options, Profiler* profiler) {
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
  // Opened first, so that a bad path is told before the work is done.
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
  if (options.entry && (options.prompt_tokens || options.new_tokens || options.depth))
    throw UsageError("--entry does not go with --prompt-tokens, --new-tokens or --depth");
  const bool profiles = options.profile || options.profile_trace;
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
