#include "runtime/text/jinja/access.h"

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/loop.h"
#include "runtime/text/jinja/string_operations.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <optional>

namespace fh::language::jinja {
namespace {

std::string key_name(const Value& key) {
  if (key.is<MarkedText>()) return key.text().str().substr(0, 100);
  return key.is_integral() ? std::to_string(key.integer()) : key.description();
}

void require_defined(const Value& object, const Value& key) {
  if (object.is<Undefined>()) throw Error("cannot take '" + key_name(key) + "' from " + object.description());
}

bool has_indices(const Value& value) {
  return value.is<MarkedText>() || value.is(Form::list) || value.is(Form::tuple) || value.is(Form::range);
}

std::optional<Value> find_attribute(const Value& object, const std::string& name) {
  if (const auto* space = object.get<Namespace>()) {
    const auto found = space->variables->find(name);
    return found != space->variables->end() ? std::optional(found->second) : std::nullopt;
  }
  if (has_method(object, name)) return Function{name, object};
  if (const auto* loop = object.get<std::weak_ptr<Loop>>()) return Loop::running(*loop).attribute(name);
  return std::nullopt;
}

Value substring(const Value& string, Integer begin, Integer end) {
  const MarkedText& text = string.text();
  return Value(text.slice(character_offset(text.str(), begin), character_offset(text.str(), end)))
      .as_html(string.is_html());
}

std::optional<Value> find_item(const Value& object, const Value& key, Budget& budget) {
  if (object.is<Dictionary>()) {
    const Value* found = object.dictionary().find(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (!has_indices(object) || !key.is_integral()) return std::nullopt;
  budget.spend_on_text(object);
  const Integer length = length_of(object);
  const Integer index = key.integer() < 0 ? key.integer() + length : key.integer();
  if (index < 0 || index >= length) return std::nullopt;
  return object.is<MarkedText>() ? substring(object, index, index + 1)
                                 : object.get<Sequence>()->elements[index];
}

} // namespace

Value attribute(const Value& object, const Value& name, Budget& budget) {
  require_defined(object, name);
  budget.spend_on_text(name);
  if (auto found = find_attribute(object, name.text().str())) return *std::move(found);
  if (auto found = find_item(object, name, budget)) return *std::move(found);
  return Undefined{key_name(name)};
}

Value item(const Value& object, const Value& key, Budget& budget) {
  require_defined(object, key);
  budget.spend_on_text(key);
  if (auto found = find_item(object, key, budget)) return *std::move(found);
  if (auto found = key.is<MarkedText>() ? find_attribute(object, key.text().str()) : std::nullopt)
    return *std::move(found);
  return Undefined{key_name(key)};
}

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step, Budget& budget) {
  if (!has_indices(object)) throw Error("cannot slice " + object.description());
  budget.spend_on_text(object);
  const Integer length = length_of(object);
  const Integer stride = step.is<None>() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw Error("the step of a slice is zero");
  // A slice that runs backwards stops before the first element, at -1.
  const Integer low = stride > 0 ? 0 : -1, high = low + length;
  const auto bound = [&](const Value& given, Integer otherwise) {
    if (given.is<None>()) return otherwise;
    return std::clamp(given.integer() < 0 ? given.integer() + length : given.integer(), low, high);
  };
  const Integer begin = bound(start, stride > 0 ? low : high), end = bound(stop, stride > 0 ? high : low);
  if (object.is<MarkedText>() && stride == 1) return substring(object, begin, end);

  const auto* sequence = object.get<Sequence>();
  const List characters = sequence == nullptr ? elements_of(object, budget) : List();
  List chosen;
  for (Integer i = begin; stride > 0 ? i < end : i > end; i += stride) {
    budget.spend(1);
    chosen.push_back((sequence != nullptr ? sequence->elements : characters)[i]);
  }
  if (sequence != nullptr) return {std::move(chosen), sequence->form};
  TextBuilder text(budget);
  for (const Value& character : chosen) text.add(character.text());
  return Value(text.take()).as_html(object.is_html());
}

List elements_of(const Value& value, Budget& budget) {
  List elements;
  if (const auto* sequence = value.get<Sequence>()) {
    budget.spend(sequence->elements.size());
    elements.assign(sequence->elements.begin() + static_cast<std::ptrdiff_t>(sequence->consumed),
                    sequence->elements.end());
    if (sequence->form == Form::generator) sequence->consumed = sequence->elements.size();
  } else if (const auto* text = value.get<MarkedText>()) {
    require_modest_size(text->size());
    budget.spend(2 * text->size());
    for (std::size_t at = 0; at < text->size(); at += elements.back().text().size())
      elements.emplace_back(
          text->slice(at, at + first_character(std::string_view(text->str()).substr(at)).length));
  } else if (value.is<Dictionary>()) {
    budget.spend(value.dictionary().entries().size());
    for (const Dictionary::Entry& entry : value.dictionary().entries()) elements.push_back(entry.first);
  } else if (!value.is<Undefined>()) {
    throw Error("cannot loop over " + value.description());
  }
  return elements;
}

List items_of(const Dictionary& dictionary, Budget& budget) {
  budget.spend(3 * dictionary.entries().size());
  List pairs;
  for (const auto& [key, value] : dictionary.entries()) pairs.emplace_back(List{key, value}, Form::tuple);
  return pairs;
}

Integer length_of(const Value& value) {
  if (value.is<MarkedText>()) return character_count(value.text().str());
  if (value.is<Dictionary>()) return std::ssize(value.dictionary().entries());
  if (value.is<Sequence>() && !value.is(Form::generator)) return std::ssize(value.get<Sequence>()->elements);
  if (value.is<Undefined>()) return 0;
  throw Error(value.description() + " has no length");
}

} // namespace fh::language::jinja
