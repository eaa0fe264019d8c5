// What a model says about the tensors of other people's checkpoints: the other names that they go by, which
// are tied, and which it has no use for. The rules are data. The loader applies them in their order, when the
// model is built and whenever its program is given a checkpoint.
#pragma once

#include "fh/core/error.h"
#include "fh/core/table.h"

namespace fh {

/// In a pattern, one '*' stands for any text, and in the name beside it for that same text.
class TensorRules {
public:
  struct Rule {
    Text kind;
    Text pattern;
    Text name = {};
    int64_t rows = 0;
  };

  /// A tensor that fits `pattern` is read as `name`, unless the checkpoint has that one too.
  constexpr void rename(const Text& pattern, const Text& name) { add({"rename", pattern, name}); }

  /// Tensors under these scopes may lack `prefix`, as they do where a base model was saved without its head.
  constexpr void add_prefix(const Text& prefix, const List<Text>& scopes) {
    for (const Text& scope : scopes) rename(text(scope, ".*"), text(prefix, '.', scope, ".*"));
  }

  /// Takes the next `rows` rows of a fused tensor of a GGUF file as the tensor `name`.
  constexpr void split(const Text& pattern, const Text& name, int64_t rows) {
    add({"split", pattern, name, rows});
  }

  /// Says that `copy` shares the values of `parameter`, so that a checkpoint needs only one of the two.
  /// Returns false if the checkpoint has both with different values. The model must then read both.
  constexpr bool tie(const Text& copy, const Text& parameter) {
    add({"tie", copy, parameter});
    return untied_.find(copy) == nullptr;
  }

  /// Names the tensors that the model has no use for. After this call, even with an empty list, any other
  /// tensor that the model does not read is an error.
  constexpr void skip(const List<Text>& patterns) {
    add({"skip", "training.*"});
    for (const Text& pattern : patterns) add({"skip", pattern});
  }

  constexpr void set_untied(const Text& copy) { untied_.set(copy, true); }
  constexpr const List<Rule>& all() const { return rules_; }

private:
  constexpr void add(const Rule& rule) {
    const auto stars = std::ranges::count(rule.pattern.view(), '*');
    require(stars <= 1, "the pattern '", rule.pattern, "' has more than one '*'");
    require(rule.kind == "skip" || std::ranges::count(rule.name.view(), '*') == stars, "'", rule.pattern,
            "' and '", rule.name, "' must both have a '*', or neither");
    rules_.push_back(rule);
  }

  List<Rule> rules_;
  detail::Table<bool> untied_;
};

} // namespace fh
