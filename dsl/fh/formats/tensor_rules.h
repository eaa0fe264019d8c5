// What a model says about the tensors of other people's checkpoints: the other names that they go by, which
// are tied, and which it has no use for. The rules are data. The loader applies them in their order, when the
// model is built and whenever its program is given a checkpoint.
#pragma once

#include "fh/core/error.h"
#include "fh/core/table.h"

namespace fh {

/// In a pattern, one '*' matches any text. In the name that goes with the pattern, '*' stands for that text.
class TensorRules {
public:
  struct Rule {
    Text kind;
    Text pattern;
    Text name = {};
    int64_t rows = 0;
  };

  /// A tensor that fits `pattern` is read as `name`, unless the checkpoint has that one too.
  constexpr void rename(const Text& pattern, const Text& name, Site site = Site::current()) {
    add({"rename", pattern, name}, site);
  }

  /// Tensors under these scopes may lack `prefix`, as they do where a base model was saved without its head.
  constexpr void add_prefix(const Text& prefix, const List<Text>& scopes, Site site = Site::current()) {
    for (const Text& scope : scopes) rename(text(scope, ".*"), text(prefix, '.', scope, ".*"), site);
  }

  /// Takes the next `rows` rows of a fused tensor of a GGUF file as the tensor `name`.
  constexpr void split(const Text& pattern, const Text& name, int64_t rows, Site site = Site::current()) {
    add({"split", pattern, name, rows}, site);
  }

  /// Joins the matrices of `count` experts, for whose numbers the pattern has a '#', into the stack `name`.
  constexpr void stack(const Text& pattern, const Text& name, int64_t count, Site site = Site::current()) {
    require_at(site, std::ranges::count(pattern.view(), '#') == 1, "stack: the pattern '", pattern,
               "' needs one '#'");
    add({"stack", pattern, name, count}, site);
  }

  /// Takes the next `rows` rows of each matrix of a fused stack as the stack `name`.
  constexpr void split_stack(const Text& pattern, const Text& name, int64_t rows,
                             Site site = Site::current()) {
    add({"split_stack", pattern, name, rows}, site);
  }

  /// Takes the even ones of the 2 `rows` rows of each matrix as the stack `name`, and leaves the odd ones.
  constexpr void split_alternate(const Text& pattern, const Text& name, int64_t rows,
                                 Site site = Site::current()) {
    add({"split_alternate", pattern, name, rows}, site);
  }

  /// Reads a stack that is stored as [experts, inputs, outputs] as the stack `name`, [experts, outputs,
  /// inputs].
  constexpr void transpose_stack(const Text& pattern, const Text& name, Site site = Site::current()) {
    add({"transpose_stack", pattern, name}, site);
  }

  /// Says that `copy` shares the values of `parameter`, so that a checkpoint needs only one of the two.
  /// Returns false if the checkpoint has both with different values. The model must then read both.
  constexpr bool tie(const Text& copy, const Text& parameter, Site site = Site::current()) {
    add({"tie", copy, parameter}, site);
    return untied_.find(copy) == nullptr;
  }

  /// Names the tensors that the model has no use for. After this call, even with an empty list, any other
  /// tensor that the model does not read is an error.
  constexpr void skip(const List<Text>& patterns, Site site = Site::current()) {
    add({"skip", "training.*"}, site);
    for (const Text& pattern : patterns) add({"skip", pattern}, site);
  }

  /// Notes that the checkpoint is a GGUF file whose converter changed some tensors, or the matrices of
  /// `scope`.
  constexpr void note_conversion(const Text& scope) { rules_.push_back({"converted", scope}); }

  constexpr void set_untied(const Text& copy) { untied_.set(copy, true); }
  constexpr const List<Rule>& all() const { return rules_; }

private:
  constexpr void add(const Rule& rule, Site site) {
    const auto stars = std::ranges::count(rule.pattern.view(), '*');
    require_at(site, stars <= 1, rule.kind, ": the pattern '", rule.pattern, "' has more than one '*'");
    require_at(site, rule.kind == "skip" || std::ranges::count(rule.name.view(), '*') == stars, rule.kind,
               ": '", rule.pattern, "' and '", rule.name, "' must both have a '*', or neither");
    rules_.push_back(rule);
  }

  List<Rule> rules_;
  detail::Table<bool> untied_;
};

} // namespace fh
