// The commands that read a text file: `tokenize` and `perplexity`.
#include "runtime/host/language_model.h"
#include "runtime/host/weight_source.h"
#include "runtime/io/text_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace fh::host {
namespace {

using std::to_string;

constexpr int64_t default_window = 512;

Tokens encode(const text::Tokenizer& tokenizer, std::string_view contents, text::ControlTokens control,
              const std::filesystem::path& file) {
  try {
    return tokenizer.encode(contents, control);
  } catch (const text::Error& error) {
    throw std::runtime_error(file.string() + ": " + error.what());
  }
}

double negative_log_likelihood(std::span<const float> logits, text::TokenId token) {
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

  /// With the standard error of the mean loss, carried through the exponential.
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

/// As llama-perplexity reads a file: less a final newline, after BOS, and with no control tokens.
Tokens corpus_of(const text::Tokenizer& tokenizer, const std::filesystem::path& file) {
  std::string contents = io::read_file(file);
  if (contents.ends_with('\n')) contents.pop_back();
  Tokens tokens = encode(tokenizer, contents, text::ControlTokens::as_text, file);
  tokens.insert(tokens.begin(), tokenizer.prompt_prefix().begin(), tokenizer.prompt_prefix().end());
  return tokens;
}

} // namespace

void tokenize(const Invocation& invocation, const std::filesystem::path& file) {
  const text::Codec codec = WeightSource(invocation).read_codec();
  std::string line;
  for (const text::TokenId id :
       encode(codec.tokenizer(), io::read_file(file), text::ControlTokens::as_tokens, file))
    line += (line.empty() ? "" : " ") + to_string(id);
  invocation.print(line + "\n");
}

void perplexity(const Invocation& invocation, const std::filesystem::path& file,
                const PerplexityOptions& options) {
  const TokenEntry scorer = TokenEntry::logits_of(invocation.model);
  const int64_t window = options.window.value_or(std::min(default_window, scorer.max_count));
  if (window > scorer.max_count || window < 3)
    throw std::runtime_error("a window of " + to_string(window) + " tokens is outside the model's 3.." +
                             to_string(scorer.max_count));

  const WeightSource source(invocation);
  const text::Tokenizer tokenizer = source.read_codec().tokenizer();
  const Tokens corpus = corpus_of(tokenizer, file);
  if (std::ssize(corpus) < 2 * window)
    throw std::runtime_error(file.string() + " has " + to_string(corpus.size()) +
                             " tokens, and two windows take " + to_string(2 * window) +
                             "; give a longer text or a smaller --window");
  if (const text::TokenId id = *std::ranges::max_element(corpus); id >= scorer.vocabulary)
    throw std::runtime_error(file.string() + " has the token " + to_string(id) + ", outside the model's 0.." +
                             to_string(scorer.vocabulary - 1));

  Session session = source.open_session();
  Sizes sizes(invocation.model.size_count);
  sizes[scorer.count_size] = window;
  Tokens tokens(window);
  std::vector<float> logits(window * scorer.vocabulary);
  const std::array<const void*, 1> inputs{tokens.data()};
  const std::array<void*, 1> outputs{logits.data()};

  Perplexity perplexity;
  const int64_t windows = std::min(options.windows, std::ssize(corpus) / window);
  for (int64_t index = 0; index < windows; ++index) {
    std::copy_n(corpus.begin() + index * window, window, tokens.begin());
    if (!tokenizer.prompt_prefix().empty()) tokens[0] = tokenizer.prompt_prefix()[0];
    session.reset_state();
    session.call(*scorer.entry, sizes, inputs, outputs);

    // The first half is only context.
    const std::string progress = "window " + to_string(index + 1) + " of " + to_string(windows);
    for (int64_t row = window / 2; row + 1 < window; ++row) {
      const double loss = negative_log_likelihood(
          std::span(logits).subspan(row * scorer.vocabulary, scorer.vocabulary), tokens[row + 1]);
      if (std::isnan(loss)) throw std::runtime_error("the logits are not finite in " + progress);
      perplexity.add(loss);
    }
    invocation.note(progress + ": " + perplexity.text());
  }
  invocation.print(perplexity.text() + "\n");
}

} // namespace fh::host
