#include "runtime/generate/speculation.h"
#include "tests/support/catch.h"

#include <numeric>

namespace fh::host {
namespace {

Tokens draft_for(const Tokens& text, int64_t most = 100) {
  const TokenSpan draft = look_up_draft(text, most);
  return {draft.begin(), draft.end()};
}

TEST_CASE("a draft is what followed the longest match, and the latest of equal ones") {
  CHECK(draft_for({1, 2, 3, 4, 5, 6, 7, 1, 2, 3}) == Tokens{4, 5, 6});
  CHECK(draft_for({1, 2, 3, 4, 0, 1, 2, 3, 5, 1, 2, 3}) == Tokens{5, 1, 2});
  CHECK(draft_for({9, 1, 2, 3, 4, 0, 1, 2, 3, 5, 9, 1, 2, 3}, 1) == Tokens{4});
  CHECK(draft_for({1, 2, 7, 8, 1, 2}).empty());
  CHECK(draft_for({1}).empty());
  CHECK(draft_for({1, 1, 1, 1, 1}, -1).empty());
}

TEST_CASE("a longer match gives a longer draft") {
  for (const auto& [match, guesses] : {std::pair(7, 3), {8, 7}, {24, 15}}) {
    Tokens text(50 + match);
    std::iota(text.begin(), text.begin() + 50, 0);
    std::iota(text.begin() + 50, text.end(), 0);
    CHECK(std::ssize(draft_for(text)) == guesses);
  }
}

/// Returns the mean time for a token, if a plain step costs 1 and a speculative step costs 3 and gives
/// `tokens_of_guess` tokens.
double time_with(int64_t tokens_of_guess) {
  using Time = GuessingBudget::Time;
  GuessingBudget budget;
  double time = 0;
  int64_t tokens = 0;
  while (tokens < 2000) {
    const bool guesses = budget.allows_guessing();
    if (guesses)
      budget.note_guessing_step(Time(3), tokens_of_guess);
    else
      budget.note_plain_step(Time(1));
    time += guesses ? 3 : 1;
    tokens += guesses ? tokens_of_guess : 1;
  }
  return time / static_cast<double>(tokens);
}

TEST_CASE("guesses that always fail cost under 2%, and good ones are not held back") {
  CHECK(time_with(1) > 1.005);
  CHECK(time_with(1) < 1.02);
  CHECK(time_with(6) < 0.51);
}

} // namespace
} // namespace fh::host
