// Feeds a text that is known already, to score it or to time the model.
#pragma once

#include "runtime/generate/scheduler.h"

namespace fh::host {

class ForcedText : public Sequence {
public:
  /// A callback that gets the logits which follow the token at `position`.
  using TakeLogits = std::function<void(int64_t position, std::span<const float> logits)>;

  /// The first `at_once` tokens are the prompt, and the others follow one at a time.
  ForcedText(TokenSpan text, int64_t at_once, TakeLogits take, int64_t needed_logits = 0)
      : text_(text), take_(std::move(take)), needed_logits_(needed_logits) {
    tokens.assign(text.begin(), text.begin() + at_once);
  }

  bool advance(const Logits& logits) override {
    take_(std::ssize(tokens) - 1, logits.values);
    if (tokens.size() == text_.size()) return false;
    tokens.push_back(text_[tokens.size()]);
    return true;
  }
  int64_t needed_logits() const override { return needed_logits_; }

private:
  TokenSpan text_;
  TakeLogits take_;
  int64_t needed_logits_;
};

} // namespace fh::host
