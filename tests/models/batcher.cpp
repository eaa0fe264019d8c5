// Compares the logits of texts that run together with those of each text alone, fed a token at a time.
//
//   batcher MODEL.so CHECKPOINT TEXTS LONGEST THREADS...
//
// For each count of threads, the texts arrive at random steps, first into empty slots and then again into
// those that they have left. Many begin like an earlier one. It prints a JSON object for each of these
// rounds.
#include "runtime/generate/forced_text.h"
#include "tests/models/loaded_model.h"

#include <cmath>
#include <cstring>
#include <iostream>
#include <map>
#include <random>

namespace {

using namespace fh;
using Floats = std::vector<float>;

struct Text {
  host::Tokens tokens;
  std::vector<Floats> logits; ///< after each token
};

struct Round {
  void compare(std::span<const float> actual, const Floats& expected) {
    ++rows;
    if (std::memcmp(actual.data(), expected.data(), actual.size_bytes()) != 0) ++different_rows;
    double error = 0, norm = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      error += std::pow(actual[i] - expected[i], 2);
      norm += std::pow(expected[i], 2);
    }
    worst_error = std::max(worst_error, std::isfinite(error / norm) ? std::sqrt(error / norm) : 1e9);
  }

  int64_t rows = 0;
  int64_t different_rows = 0;
  double worst_error = 0;
  int64_t reused_tokens = 0;
  int64_t most_at_once = 0;
};

class Trial {
public:
  Trial(const fh_model& model, host::Weights weights) : model_(model), weights_(std::move(weights)) {}

  void add_texts(int64_t count, int64_t longest) {
    host::Scheduler alone(consumer(1));
    for (int64_t number = 0; number < count; ++number) {
      Text text;
      if (number % 2 == 1) text.tokens = texts_[below(number)].tokens;
      const int64_t length = number == 0 ? longest : 2 + below(longest - 1);
      text.tokens.resize(
          std::min(length - 1, std::ssize(text.tokens) - below(1 + (std::ssize(text.tokens) / 4))));
      while (std::ssize(text.tokens) < length)
        text.tokens.push_back(static_cast<int>(below(alone.next().vocabulary)));
      host::ForcedText stepwise(text.tokens, 1, [&](int64_t, std::span<const float> logits) {
        text.logits.emplace_back(logits.begin(), logits.end());
      });
      stepwise.may_reuse = false;
      alone.run(stepwise);
      texts_.push_back(std::move(text));
    }
  }

  void run(int threads) {
    host::Scheduler scheduler(consumer(threads));
    for (const char* cache : {"cold", "warm"}) {
      const Round round = run_round(scheduler);
      std::cout << R"({"threads": )" << threads << R"(, "cache": ")" << cache << R"(", "rows": )"
                << round.rows << R"(, "different_rows": )" << round.different_rows << R"(, "worst_error": )"
                << round.worst_error << R"(, "reused_tokens": )" << round.reused_tokens
                << R"(, "most_at_once": )" << round.most_at_once << "}\n";
    }
  }

private:
  host::TokenConsumer consumer(int threads) const {
    return host::TokenConsumer::of({model_, weights_, threads});
  }
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Round run_round(host::Scheduler& scheduler) {
    Round round;
    std::multimap<int64_t, host::ForcedText> arrivals;
    for (const Text& text : texts_) {
      const int64_t length = std::ssize(text.tokens);
      const auto compare = [&](int64_t position, std::span<const float> logits) {
        round.compare(logits, text.logits[position]);
      };
      arrivals.emplace(below(std::ssize(texts_)),
                       host::ForcedText(text.tokens, length - below(std::min<int64_t>(length, 60)), compare));
    }
    auto next = arrivals.begin();
    for (int64_t step = 0; next != arrivals.end() || !scheduler.is_idle(); ++step) {
      for (; next != arrivals.end() && next->first == step; ++next) scheduler.add(next->second);
      scheduler.step();
      round.most_at_once = std::max(round.most_at_once, scheduler.running_count());
    }
    for (const auto& [step, sequence] : arrivals) {
      if (sequence.failure) std::rethrow_exception(sequence.failure);
      round.reused_tokens += sequence.reused_tokens;
    }
    return round;
  }

  const fh_model& model_;
  host::Weights weights_;
  std::mt19937_64 random_{7}; // NOLINT(bugprone-random-generator-seed): a failure must repeat
  std::vector<Text> texts_;
};

} // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const fh_model& model = test::load_model(arguments.at(0));
  Trial trial(model, test::read_weights(model, arguments.at(1), 1));
  trial.add_texts(std::stoi(arguments.at(2)), std::stoi(arguments.at(3)));
  for (const std::string& threads : std::span(arguments).subspan(4)) trial.run(std::stoi(threads));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "batcher: " << error.what() << '\n';
  return 1;
}
