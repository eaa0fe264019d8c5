// Makes a rule for each conjunction of schemas that a value can meet. The conjunctions of an array's elements
// and of an object's properties get rules in turn, and one that comes again shares its rule, so a schema that
// refers to itself gives a finite grammar.
#include "runtime/text/schema/grammar.h"

#include "runtime/text/schema/expansion.h"
#include "runtime/text/schema/keywords.h"
#include "runtime/text/schema/pattern.h"
#include "runtime/text/schema/string_formats.h"

#include <algorithm>

namespace fh::language::schema {
namespace {

/// Calls `visit` with the value of this keyword in each schema that has it.
void for_keyword(const Conjunction& terms, std::string_view keyword, const auto& visit) {
  for (const Term term : terms)
    if (const Node* value = term.is_constant ? nullptr : term.node->find(keyword)) visit(*value);
}

void for_constants(const Conjunction& terms, const auto& visit) {
  for (const Term term : terms)
    if (term.is_constant) visit(*term.node);
}

bool admits(const Conjunction& terms, Kind kind, std::string_view type) {
  return std::ranges::all_of(terms, [&](Term term) {
    if (term.is_constant) return term.node->kind == kind;
    return allows_type(*term.node, type) || (kind == Kind::number && allows_type(*term.node, "integer"));
  });
}

void narrow_lengths(Lengths& lengths, Lengths bounds) {
  lengths = {std::max(lengths.least, bounds.least), std::min(lengths.most, bounds.most)};
}

Lengths lengths_of(const Conjunction& terms, std::string_view least, std::string_view most) {
  const auto count_in = [](const Node& value) {
    return static_cast<std::int64_t>(std::min<Fixed>(to_fixed(value.text).down / fixed_one, unbounded));
  };
  Lengths lengths;
  for_keyword(terms, least, [&](const Node& value) { narrow_lengths(lengths, {.least = count_in(value)}); });
  for_keyword(terms, most, [&](const Node& value) { narrow_lengths(lengths, {.most = count_in(value)}); });
  return lengths;
}

NumberSet numbers_of(const Conjunction& terms) {
  NumberSet numbers;
  const auto from = [&](const Node& value) { numbers.keep_from(to_fixed(value.text).up); };
  const auto up_to = [&](const Node& value) { numbers.keep_up_to(to_fixed(value.text).down); };
  for_constants(terms, from);
  for_constants(terms, up_to);
  for_keyword(terms, "minimum", from);
  for_keyword(terms, "maximum", up_to);
  for_keyword(terms, "exclusiveMinimum",
              [&](const Node& value) { numbers.keep_from(to_fixed(value.text).down + 1); });
  for_keyword(terms, "exclusiveMaximum",
              [&](const Node& value) { numbers.keep_up_to(to_fixed(value.text).up - 1); });
  for_keyword(terms, "multipleOf",
              [&](const Node& value) { numbers.keep_multiples_of(to_fixed(value.text).down); });
  for (const Term term : terms)
    if (term.is_constant ? to_fixed(term.node->text).down % fixed_one == 0
                         : !allows_type(*term.node, "number"))
      numbers.keep_multiples_of(fixed_one);
  return numbers;
}

class GrammarBuilder {
public:
  GrammarBuilder(const Node& root, Budget& budget) : root_(root), budget_(budget) {}

  Grammar build() && {
    rule_for({{&root_}});
    while (!pending_.empty()) {
      const auto [terms, id] = *pending_.back();
      pending_.pop_back();
      Rule rule;
      for (const Conjunction& branch : expand(terms, root_, budget_)) add_alternatives(branch, rule);
      grammar_[id] = std::move(rule);
    }
    prune(grammar_, budget_);
    if (grammar_[0].empty()) throw Error("no value fits the schema");
    return std::move(grammar_);
  }

private:
  RuleId rule_for(Conjunction terms) {
    budget_.keep(1 + terms.size());
    const auto [found, is_new] = rules_.try_emplace(std::move(terms), grammar_.size());
    if (is_new) {
      grammar_.emplace_back();
      pending_.emplace_back(found);
    }
    return found->second;
  }

  void add_alternatives(const Conjunction& terms, Rule& rule) {
    budget_.keep(8 + terms.size());
    const auto add_word = [&](std::string_view spelling) {
      const auto differs = [&](Term term) { return term.is_constant && term.node->text != spelling; };
      if (std::ranges::none_of(terms, differs)) rule.emplace_back(Word{spelling});
    };
    if (admits(terms, Kind::null, "null")) add_word("null");
    if (admits(terms, Kind::boolean, "boolean"))
      for (const std::string_view spelling : {"true", "false"}) add_word(spelling);
    if (admits(terms, Kind::number, "number")) rule.emplace_back(numbers_of(terms));
    if (admits(terms, Kind::string, "string")) rule.emplace_back(strings_of(terms));
    if (admits(terms, Kind::array, "array")) rule.emplace_back(arrays_of(terms));
    if (admits(terms, Kind::object, "object")) rule.emplace_back(objects_of(terms));
  }

  const Dfa& automaton_for(const std::string& pattern, const Node& source) {
    budget_.spend(pattern.size() / 16);
    if (const auto found = patterns_.find(pattern); found != patterns_.end()) return found->second;
    try {
      return patterns_.emplace(pattern, matching(pattern, budget_)).first->second;
    } catch (const Error& error) {
      source.fail(error.what());
    }
  }

  StringSet strings_of(const Conjunction& terms) {
    Dfa automaton = any_string();
    Lengths lengths = lengths_of(terms, "minLength", "maxLength");
    const auto keep = [&](const Dfa& other) { automaton = intersection(automaton, other, budget_); };
    for_constants(terms, [&](const Node& value) { keep(only_string(value.text, budget_)); });
    for_keyword(terms, "pattern", [&](const Node& value) { keep(automaton_for(value.text, value)); });
    for_keyword(terms, "format", [&](const Node& value) {
      const StringFormat& format = string_formats().at(value.text);
      keep(automaton_for(format.pattern, value));
      narrow_lengths(lengths, {.most = format.max_length});
    });
    return {std::move(automaton), lengths, budget_};
  }

  ArraySet arrays_of(const Conjunction& terms) {
    ArraySet array{.lengths = lengths_of(terms, "minItems", "maxItems")};
    std::size_t listed = 0;
    for_keyword(terms, "prefixItems",
                [&](const Node& value) { listed = std::max(listed, value.items.size()); });
    for_constants(terms, [&](const Node& value) {
      listed = std::max(listed, value.items.size());
      narrow_lengths(array.lengths, {std::ssize(value.items), std::ssize(value.items)});
    });
    const auto rule_at = [&](std::size_t index) {
      return child_rule(terms, "items", [&](Term term) {
        const Node* list = term.is_constant ? term.node : term.node->find("prefixItems");
        return list != nullptr && index < list->items.size() ? &list->items[index] : nullptr;
      });
    };
    for (std::size_t index = 0; index < listed; ++index) array.first.push_back(rule_at(index));
    array.rest = rule_at(listed);
    return array;
  }

  ObjectSet objects_of(const Conjunction& terms) {
    std::vector<std::string> names;
    std::set<std::string> required;
    const auto list = [&](const std::string& name, bool is_required) {
      budget_.keep(1 + (name.size() / 16));
      names.push_back(name);
      if (is_required) required.insert(name);
    };
    for_keyword(terms, "properties", [&](const Node& value) {
      for (const std::string& name : value.keys) list(name, false);
    });
    for_constants(terms, [&](const Node& value) {
      for (const std::string& name : value.keys) list(name, true);
    });
    for_keyword(terms, "required", [&](const Node& value) {
      for (const Node& name : value.items) list(name.text, true);
    });

    ObjectSet object;
    for (const std::string& name : names) {
      if (!object.names.insert(name).second) continue;
      const RuleId value = child_rule(terms, "additionalProperties", [&](Term term) {
        const Node* members = term.is_constant ? term.node : term.node->find("properties");
        return members != nullptr ? members->find(name) : nullptr;
      });
      object.properties.push_back({key_rule(name), value, required.contains(name)});
    }
    object.other_key = key_rule(std::nullopt);
    object.other_value =
        child_rule(terms, "additionalProperties", [](Term) -> const Node* { return nullptr; });
    return object;
  }

  /// Gives the rule of an element or a property. `listed` finds what a term says about it by its place or
  /// name, and otherwise a schema's keyword `for_others` counts.
  RuleId child_rule(const Conjunction& terms, std::string_view for_others, const auto& listed) {
    budget_.spend(terms.size());
    Conjunction demands;
    for (const Term term : terms)
      if (const Node* own = listed(term))
        demands.push_back({own, term.is_constant});
      else if (const Node* other = term.is_constant ? &nothing_ : term.node->find(for_others))
        demands.push_back({other});
    return rule_for(std::move(demands));
  }

  /// Without a name, the rule takes any key.
  RuleId key_rule(const std::optional<std::string>& name) {
    const auto [found, is_new] = keys_.try_emplace(name, grammar_.size());
    if (is_new)
      grammar_.push_back({StringSet(name ? only_string(*name, budget_) : any_string(), {}, budget_)});
    return found->second;
  }

  const Node& root_;
  Budget& budget_;
  Node nothing_{Kind::boolean, "false"};
  Grammar grammar_;
  std::map<Conjunction, RuleId> rules_;
  std::vector<std::map<Conjunction, RuleId>::const_iterator> pending_;
  std::map<std::optional<std::string>, RuleId> keys_;
  std::map<std::string, Dfa> patterns_;
};

} // namespace

Grammar compile_schema(std::string_view text, std::string_view name) {
  Budget budget;
  return compile_schema(text, name, budget);
}

Grammar compile_schema(std::string_view text, std::string_view name, Budget& budget) {
  try {
    if (text.size() > std::size_t{1} << 20) throw Error("the schema is larger than 1 MiB");
    const Node root = parse_document(text, name);
    return GrammarBuilder(root, budget).build();
  } catch (const Error& error) {
    throw Error(std::string(name) + ": " + error.what());
  }
}

} // namespace fh::language::schema
