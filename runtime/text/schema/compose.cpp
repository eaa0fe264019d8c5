// Joins grammars that were compiled apart, by renumbering the rules of one.
#include "runtime/text/schema/grammar.h"

namespace fh::language::schema {
namespace {

void renumber(Alternative& alternative, RuleId offset) {
  if (auto* array = std::get_if<ArraySet>(&alternative)) {
    for (RuleId& element : array->first) element += offset;
    array->rest += offset;
  } else if (auto* object = std::get_if<ObjectSet>(&alternative)) {
    for (ObjectSet::Property& property : object->properties) {
      property.key += offset;
      property.value += offset;
    }
    object->other_key += offset;
    object->other_value += offset;
  }
}

} // namespace

RuleId append(Grammar& grammar, Grammar part) {
  const auto offset = static_cast<RuleId>(grammar.size());
  for (Rule& rule : part) {
    for (Alternative& alternative : rule) renumber(alternative, offset);
    grammar.push_back(std::move(rule));
  }
  return offset;
}

void add_choice(Grammar& grammar, Grammar part) {
  const RuleId root = append(grammar, std::move(part));
  grammar.front().insert(grammar.front().end(), grammar[root].begin(), grammar[root].end());
}

} // namespace fh::language::schema
