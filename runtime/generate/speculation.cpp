#include "runtime/generate/speculation.h"

#include <algorithm>
#include <array>
#include <tuple>

namespace fh::host {

TokenSpan look_up_draft(TokenSpan text, int64_t most) {
  // With the token that is known, the calls have 4, 8 or 16 rows.
  struct Step {
    int64_t match;
    int64_t guesses;
  };
  constexpr std::array<Step, 3> steps = {{{3, 3}, {8, 7}, {24, 15}}};
  const int64_t size = std::ssize(text);
  int64_t best_length = 0;
  int64_t best_end = 0;
  for (int64_t end = size - 1; end > 0 && best_length < steps.back().match; --end) {
    int64_t length = 0;
    while (length < std::min(end, steps.back().match) && text[end - 1 - length] == text[size - 1 - length])
      ++length;
    if (length > best_length) std::tie(best_length, best_end) = std::pair(length, end);
  }
  int64_t count = 0;
  for (const Step& step : steps)
    if (best_length >= step.match) count = step.guesses;
  return text.subspan(best_end, std::max<int64_t>(std::min({count, most, size - best_end}), 0));
}

void GuessingBudget::earn(Time amount) {
  // An old gain must not pay for a long run of misses, nor one stall of the machine stop guessing for long.
  constexpr int max_credit_steps = 8;
  constexpr int max_debt_steps = 4;
  credit_ = std::clamp(credit_ + amount, -max_debt_steps * plain_step_, max_credit_steps * plain_step_);
}

void GuessingBudget::note_plain_step(Time taken) {
  // A slow step is more often noise than a trend, and would make guessing look cheap.
  plain_step_ = plain_step_ == Time() ? taken : std::min(taken, plain_step_ * 1.02);
  earn(plain_step_ * 0.01);
}

void GuessingBudget::note_guessing_step(Time taken, int64_t tokens) { earn((plain_step_ * tokens) - taken); }

} // namespace fh::host
