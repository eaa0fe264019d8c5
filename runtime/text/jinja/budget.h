// A template comes with a checkpoint and cannot be trusted to end, so it pays for all that it does.
#pragma once

#include "runtime/text/error.h"
#include "runtime/text/jinja/value.h"

namespace fh::language::jinja {

/// A step is a statement, an operation, an element copied or compared, or 32 bytes of text. Work is paid for
/// before it is done, so this bounds the memory as well as the time.
class Budget {
public:
  explicit Budget(std::size_t steps) : steps_(steps), bytes_left_(steps * bytes_per_step) {}

  void spend(std::size_t steps) { spend_bytes(steps * bytes_per_step); }

  void spend_bytes(std::size_t bytes) {
    if (bytes > bytes_left_) exhausted();
    bytes_left_ -= bytes;
  }

  /// Pays for reading the value, if it is a string.
  void spend_on_text(const Value& value) { spend(value.is<MarkedText>() ? value.size() : 1); }

private:
  [[noreturn]] void exhausted() const {
    throw Error("the template takes more than " + std::to_string(steps_) + " steps");
  }

  std::size_t steps_, bytes_left_;
};

/// Every text that can outgrow its source is built here, and is paid for as it grows.
class TextBuilder {
public:
  explicit TextBuilder(Budget& budget) : budget_(&budget) {}

  TextBuilder& add(const MarkedText& part) {
    pay(part.bytes_held());
    text_ += part;
    return *this;
  }

  TextBuilder& add(std::string_view part, bool is_plain) {
    pay(part.size());
    text_.append(part, is_plain);
    return *this;
  }

  MarkedText take() { return std::move(text_); }

private:
  void pay(std::size_t bytes) {
    // Even an empty part takes time.
    budget_->spend_bytes(bytes + (bytes_per_step / 4));
    require_modest_size((text_.bytes_held() + bytes) / bytes_per_step);
  }

  Budget* budget_;
  MarkedText text_;
};

} // namespace fh::language::jinja
