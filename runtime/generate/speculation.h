// Speculative decoding by prompt lookup. If a text ends in "A B C" and held "A B C D E" before, then D E is
// guessed. One call feeds C D E and gives the logits after each, at little more than the cost of C alone. The
// sampler then chooses as it always does, and a guess is kept for as long as it agrees. Since a token's
// logits do not depend on the other rows of its call, the text is the same as without guessing.
#pragma once

#include "runtime/generate/token_entry.h"

#include <chrono>

namespace fh::host {

/// Gives up to `most` tokens that followed the text's ending before. A longer match gives more of them.
TokenSpan look_up_draft(TokenSpan text, int64_t most);

/// What wrong guesses cost depends on the model and the machine, so it is measured. Guessing may lose 1% of
/// the time of plain steps, and whatever it has gained lately.
class GuessingBudget {
public:
  using Time = std::chrono::duration<double>;

  bool allows_guessing() const { return plain_step_ > Time() && credit_ >= Time(); }
  void note_plain_step(Time taken);
  /// `tokens` is the number of tokens by which the step advanced the text.
  void note_guessing_step(Time taken, int64_t tokens);

private:
  void earn(Time amount);

  Time plain_step_ = {};
  Time credit_ = {};
};

} // namespace fh::host
