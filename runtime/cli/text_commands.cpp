// The commands that read a text file: `tokenize` and `perplexity`.
#include "runtime/cli/weight_source.h"
#include "runtime/generate/forced_text.h"
#include "runtime/support/text_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace fh::host {
namespace {

using std::to_string;

constexpr int64_t default_window = 512;
/// A window with more logits than this is scored a token at a time.
constexpr int64_t max_logit_bytes = int64_t{512} << 20;

Tokens encode(const language::Tokenizer& tokenizer, std::string_view contents,
              language::ControlTokens control, const std::filesystem::path& file) {
  try {
    return tokenizer.encode(contents, control);
  } catch (const language::Error& error) {
    throw std::runtime_error(file.string() + ": " + error.what());
  }
}

double negative_log_likelihood(std::span<const float> logits, language::TokenId token) {
  const float greatest = *std::ranges::max_element(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - greatest);
  return std::log(sum) - (logits[token] - greatest);
}

class Perplexity {
public:
  void add(double loss) {
    ++count_;
    sum_ += loss;
    sum_of_squares_ += loss * loss;
  }

  /// Gives the perplexity with its uncertainty, which is the standard error of the mean loss times the
  /// perplexity.
  std::string text() const {
    const auto count = static_cast<double>(count_);
    const double mean = sum_ / count;
    const double variance = std::max(sum_of_squares_ / count - mean * mean, 0.0);
    const double error = count_ > 1 ? std::sqrt(variance / (count - 1)) : 0;
    std::ostringstream text;
    text << std::fixed << std::setprecision(4) << "perplexity " << std::exp(mean) << " +/- "
         << std::setprecision(5) << error * std::exp(mean) << " over " << count_ << " tokens";
    return text.str();
  }

private:
  int64_t count_ = 0;
  double sum_ = 0;
  double sum_of_squares_ = 0;
};

/// Reads a file as llama-perplexity does: the final newline is dropped, BOS comes first, and the spellings of
/// control tokens stay text.
Tokens corpus_of(const language::Tokenizer& tokenizer, const std::filesystem::path& file) {
  std::string contents = io::read_file(file);
  if (contents.ends_with('\n')) contents.pop_back();
  Tokens tokens = encode(tokenizer, contents, language::ControlTokens::as_text, file);
  tokens.insert(tokens.begin(), tokenizer.prompt_prefix().begin(), tokenizer.prompt_prefix().end());
  return tokens;
}

using TakeLogits = ForcedText::TakeLogits;
/// Runs a window from an empty state, and hands over the logits of each position from `first` to the last but
/// one.
using Scorer = std::function<void(const Tokens& window, int64_t first, const TakeLogits& take)>;

Scorer all_at_once(Session opened, const TokenEntry& entry, int64_t length) {
  return [session = std::make_shared<Session>(std::move(opened)), entry,
          logits = std::vector<float>(length * entry.vocabulary)](const Tokens& window, int64_t first,
                                                                  const TakeLogits& take) mutable {
    Sizes sizes(session->model().size_count);
    sizes[entry.count_size] = std::ssize(window);
    const std::array<const void*, 1> inputs{window.data()};
    const std::array<void*, 1> outputs{logits.data()};
    session->reset_state();
    session->call(*entry.entry, sizes, inputs, outputs);
    for (int64_t position = first; position + 1 < std::ssize(window); ++position)
      take(position, std::span(logits).subspan(position * entry.vocabulary, entry.vocabulary));
  };
}

Scorer step_by_step(Session opened) {
  const auto scheduler = std::make_shared<Scheduler>(TokenConsumer::of(std::move(opened)), /*snapshots=*/0);
  return [scheduler](const Tokens& window, int64_t first, const TakeLogits& take) {
    ForcedText text(TokenSpan(window).first(window.size() - 1), first + 1, take);
    scheduler->run(text);
  };
}

/// The text's tokens have been checked against `vocabulary`, so `next` must have a logit for each of those.
bool can_step_through(const fh_model& model, int64_t window, int64_t vocabulary) {
  try {
    const TokenEntry next = TokenEntry::next_of(model);
    return next.context >= window && next.vocabulary == vocabulary;
  } catch (const std::runtime_error&) {
    return false;
  }
}

} // namespace

void tokenize(const Invocation& invocation, const std::filesystem::path& file) {
  const language::Codec codec = WeightSource(invocation).read_codec();
  std::string line;
  for (const language::TokenId id :
       encode(codec.tokenizer(), io::read_file(file), language::ControlTokens::as_tokens, file))
    line += (line.empty() ? "" : " ") + to_string(id);
  invocation.print(line + "\n");
}

void perplexity(const Invocation& invocation, const std::filesystem::path& file,
                const PerplexityOptions& options) {
  const TokenEntry entry = (options.stepwise ? TokenEntry::next_of : TokenEntry::logits_of)(invocation.model);
  const int64_t longest = options.stepwise ? entry.context : entry.max_count;
  const int64_t window = options.window.value_or(std::min(default_window, longest));
  if (window > longest || window < 3)
    throw std::runtime_error("a window of " + to_string(window) + " tokens is outside the model's 3.." +
                             to_string(longest));

  const WeightSource source(invocation);
  const language::Tokenizer tokenizer = source.read_codec().tokenizer();
  const Tokens corpus = corpus_of(tokenizer, file);
  if (std::ssize(corpus) < 2 * window)
    throw std::runtime_error(file.string() + " has " + to_string(corpus.size()) +
                             " tokens, and two windows take " + to_string(2 * window) +
                             "; give a longer text or a smaller --window");
  if (const language::TokenId id = *std::ranges::max_element(corpus); id >= entry.vocabulary)
    throw std::runtime_error(file.string() + " has the token " + to_string(id) + ", outside the model's 0.." +
                             to_string(entry.vocabulary - 1));

  const bool spares_memory = !options.stepwise &&
                             window * entry.vocabulary * int64_t{sizeof(float)} > max_logit_bytes &&
                             can_step_through(invocation.model, window, entry.vocabulary);
  if (spares_memory)
    invocation.note("a window's logits would take over 512 MiB, so it is scored a token at a time");
  const Scorer score = options.stepwise || spares_memory ? step_by_step(source.open_session())
                                                         : all_at_once(source.open_session(), entry, window);

  Perplexity perplexity;
  const int64_t windows = std::min(options.windows, std::ssize(corpus) / window);
  for (int64_t index = 0; index < windows; ++index) {
    Tokens tokens(corpus.begin() + (index * window), corpus.begin() + ((index + 1) * window));
    if (!tokenizer.prompt_prefix().empty()) tokens[0] = tokenizer.prompt_prefix()[0];

    const std::string progress = "window " + to_string(index + 1) + " of " + to_string(windows);
    // Only the second half of a window is scored, so that every scored token has some context.
    score(tokens, window / 2, [&](int64_t position, std::span<const float> logits) {
      const double loss = negative_log_likelihood(logits, tokens[position + 1]);
      if (std::isnan(loss)) throw std::runtime_error("the logits are not finite in " + progress);
      perplexity.add(loss);
    });
    invocation.note(progress + ": " + perplexity.text());
  }
  invocation.print(perplexity.text() + "\n");
}

} // namespace fh::host
