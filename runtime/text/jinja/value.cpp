#include "runtime/text/jinja/value.h"

#include "runtime/text/jinja/fault.h"

namespace fh::language::jinja {

Value::Value(MarkedText value) : data_(std::make_shared<const MarkedText>(std::move(value))) {}
Value::Value(List value) : data_(std::make_shared<const List>(std::move(value))) {}
Value::Value(Dictionary value) : data_(std::make_shared<const Dictionary>(std::move(value))) {}

std::string Value::description() const {
  if (const auto* undefined = get<Undefined>()) return "the undefined '" + undefined->name + "'";
  if (const auto* function = get<Function>()) return "the function '" + function->name + "'";
  if (is<None>()) return "none";
  if (is<bool>()) return "a boolean";
  if (is<Integer>()) return "an integer";
  if (is<MarkedText>()) return "a string";
  return is<List>() ? "a list" : "a dictionary";
}

bool Value::truthy() const {
  if (is<bool>() || is<Integer>()) return integer() != 0;
  if (const auto* string = get<MarkedText>()) return string->size() != 0;
  if (const auto* list = get<List>()) return !list->empty();
  if (const auto* dictionary = get<Dictionary>()) return !dictionary->empty();
  return is<Function>();
}

MarkedText Value::printed() const {
  if (const auto* string = get<MarkedText>()) return *string;
  if (is<Undefined>()) return {};
  if (is<None>()) return MarkedText::markup("None");
  if (is<bool>()) return MarkedText::markup(truthy() ? "True" : "False");
  if (is<Integer>()) return MarkedText::markup(std::to_string(integer()));
  unsupported("printing " + description());
}

const MarkedText& Value::text() const {
  if (const auto* string = get<MarkedText>()) return *string;
  throw Error("expected a string, not " + description());
}

Value::Integer Value::integer() const {
  if (const auto* number = get<Integer>()) return *number;
  if (const auto* flag = get<bool>()) return *flag ? 1 : 0;
  throw Error("expected an integer, not " + description());
}

bool Value::operator==(const Value& other) const {
  const auto is_number = [](const Value& value) { return value.is<bool>() || value.is<Integer>(); };
  if (is_number(*this) && is_number(other)) return integer() == other.integer();
  if (data_.index() != other.data_.index()) return false;
  if (is<MarkedText>()) return text().str() == other.text().str();
  if (const auto* list = get<List>()) return *list == *other.get<List>();
  if (const auto* dictionary = get<Dictionary>()) return *dictionary == *other.get<Dictionary>();
  if (const auto* function = get<Function>()) return function->name == other.get<Function>()->name;
  return true;
}

} // namespace fh::language::jinja
