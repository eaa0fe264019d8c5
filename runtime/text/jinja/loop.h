#pragma once

#include "runtime/text/jinja/value.h"

#include <functional>
#include <optional>

namespace fh::language::jinja {

/// The variable `loop`. As in Jinja, the condition of `for x in xs if condition` is tested as late as can be,
/// so that it sees what the iterations before it have set in a namespace.
class Loop {
public:
  using Condition = std::function<bool(const Value& element)>;

  /// `accepts` may be empty.
  Loop(List candidates, Condition accepts)
      : candidates_(std::move(candidates)), accepts_(std::move(accepts)) {}

  /// Throws if the loop has ended, which a template can notice by keeping `loop` in a namespace.
  static Loop& running(const std::weak_ptr<Loop>& loop);

  /// Moves on to the next element, if there is one.
  std::optional<Value> advance();

  Integer index() const { return index_; }
  std::optional<Value> attribute(std::string_view name);

private:
  /// Whether the loop has an element at this index.
  bool reaches(Integer index);
  Integer length();

  List candidates_;
  Condition accepts_;
  std::size_t tested_ = 0;
  std::vector<std::size_t> accepted_;
  Integer index_ = -1;
};

} // namespace fh::language::jinja
