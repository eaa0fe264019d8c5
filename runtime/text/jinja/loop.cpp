#include "runtime/text/jinja/loop.h"

#include "runtime/text/error.h"

namespace fh::language::jinja {

Loop& Loop::running(const std::weak_ptr<Loop>& loop) {
  if (loop.expired()) throw Error("'loop' is used after its loop has ended");
  return *loop.lock();
}

bool Loop::reaches(Integer index) {
  while (std::ssize(accepted_) <= index && tested_ < candidates_.size()) {
    const std::size_t candidate = tested_++;
    if (!accepts_ || accepts_(candidates_[candidate])) accepted_.push_back(candidate);
  }
  return index >= 0 && index < std::ssize(accepted_);
}

Integer Loop::length() {
  reaches(INT64_MAX);
  return std::ssize(accepted_);
}

std::optional<Value> Loop::advance() {
  if (!reaches(index_ + 1)) return std::nullopt;
  return candidates_[accepted_[++index_]];
}

std::optional<Value> Loop::attribute(std::string_view name) {
  if (name == "index0") return index_;
  if (name == "index") return index_ + 1;
  if (name == "first") return index_ == 0;
  if (name == "last") return !reaches(index_ + 1);
  if (name == "length") return length();
  if (name == "revindex0") return length() - index_ - 1;
  if (name == "revindex") return length() - index_;
  if (name == "depth0") return Integer{0};
  if (name == "depth") return Integer{1};
  if (name == "previtem" && reaches(index_ - 1)) return candidates_[accepted_[index_ - 1]];
  if (name == "nextitem" && reaches(index_ + 1)) return candidates_[accepted_[index_ + 1]];
  return std::nullopt;
}

} // namespace fh::language::jinja
