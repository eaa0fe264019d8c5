#pragma once

#include "runtime/text/error.h"
#include "runtime/text/jinja/value.h"

#include <algorithm>

namespace fh::language::jinja {

/// The variables of the blocks that are running. A scope sees those of the blocks around it in the template's
/// text, so a macro does not see its caller's.
class Scopes {
public:
  explicit Scopes(Variables globals) { stack_.push_back({0, 0, std::move(globals)}); }

  /// The number of the innermost scope. No later scope gets the same one.
  std::size_t current() const { return stack_.back().number; }

  /// Runs `action` in a new scope, inside the one with the number `outer`.
  auto within(std::size_t outer, const auto& action) {
    const auto parent = std::ranges::lower_bound(stack_, outer, {}, &Scope::number);
    if (parent == stack_.end() || parent->number != outer)
      throw Error("a macro is called after the block that defines it has ended");
    stack_.push_back({++opened_, static_cast<std::size_t>(parent - stack_.begin())});
    auto result = action();
    stack_.pop_back();
    return result;
  }

  void set(const std::string& name, Value value) {
    stack_.back().variables.insert_or_assign(name, std::move(value));
  }

  const Value* find(std::string_view name) const {
    for (const Scope* scope = &stack_.back();; scope = &stack_[scope->parent]) {
      if (const auto found = scope->variables.find(name); found != scope->variables.end())
        return &found->second;
      if (scope == stack_.data()) return nullptr;
    }
  }

private:
  struct Scope {
    std::size_t number;
    std::size_t parent; ///< Its place in the stack.
    Variables variables;
  };

  std::vector<Scope> stack_;
  std::size_t opened_ = 0;
};

} // namespace fh::language::jinja
