#include "runtime/text/jinja/value.h"

#include "runtime/text/jinja/fault.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace fh::language::jinja {
namespace {

std::shared_ptr<const Sequence> measured(List elements, Form form) {
  Extent extent;
  for (const Value& element : elements) extent.include(element);
  return std::make_shared<const Sequence>(Sequence{std::move(elements), form, extent});
}

bool can_be_key(const Value& key) {
  return key.is<MarkedText>() || key.is<None>() || (key.is_number() && !std::isnan(key.number()));
}

} // namespace

void require_modest_size(std::size_t size) {
  if (size > max_value_size)
    throw Error("a value is larger than " + std::to_string(max_value_size) + " elements or " +
                std::to_string((max_value_size * bytes_per_step) >> 20) + " MiB");
}

Value::Value(None value) : data_(value) {}
// The name is cut short so that a copy stays cheap.
Value::Value(const Undefined& value) : data_(Undefined{value.name.substr(0, 100)}) {}
Value::Value(bool value) : data_(value) {}
Value::Value(Integer value) : data_(value) {}
Value::Value(double value) : data_(value) {}
Value::Value(MarkedText value) : data_(std::make_shared<const MarkedText>(std::move(value))) {}
Value::Value(List elements, Form form) : data_(measured(std::move(elements), form)) {}
Value::Value(Dictionary value) : data_(std::make_shared<const Dictionary>(std::move(value))) {}
Value::Value(Function value) : data_(std::make_shared<const Function>(std::move(value))) {}
Value::Value(Namespace value) : data_(value) {}
Value::Value(Macro value) : data_(value) {}
Value::Value(std::weak_ptr<Loop> value) : data_(std::move(value)) {}

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

bool Value::is(Form form) const { return is<Sequence>() && get<Sequence>()->form == form; }

Value Value::as_html(bool is_html) const {
  Value marked = *this;
  marked.is_html_ = is_html;
  return marked;
}

std::string Value::description() const {
  constexpr std::array forms{"a list", "a tuple", "a range", "a dictionary's view", "a generator"};
  if (const auto* undefined = get<Undefined>()) return "the undefined '" + undefined->name + "'";
  if (const auto* function = get<Function>())
    return (function->subject.is<None>() ? "the function '" : "the method '") + function->name + "'";
  if (const auto* sequence = get<Sequence>()) return forms.at(static_cast<std::size_t>(sequence->form));
  if (is<None>()) return "none";
  if (is<bool>()) return "a boolean";
  if (is<Integer>()) return "an integer";
  if (is<double>()) return "a float";
  if (is<MarkedText>()) return "a string";
  if (is<Dictionary>()) return "a dictionary";
  if (is<Namespace>()) return "a namespace";
  return is<Macro>() ? "a macro" : "a loop";
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (const auto* string = get<MarkedText>()) return string->size() != 0;
  if (const auto* sequence = get<Sequence>()) return is(Form::generator) || !sequence->elements.empty();
  if (is<Dictionary>()) return !dictionary().entries().empty();
  return !is<None>() && !is<Undefined>();
}

const MarkedText& Value::text() const {
  if (const auto* string = get<MarkedText>()) return *string;
  throw Error("expected a string, not " + description());
}

Integer Value::integer() const {
  if (const auto* whole = get<Integer>()) return *whole;
  if (const auto* flag = get<bool>()) return *flag ? 1 : 0;
  throw Error("expected an integer, not " + description());
}

double Value::number() const {
  if (const auto* real = get<double>()) return *real;
  if (is_integral()) return static_cast<double>(integer());
  throw Error("expected a number, not " + description());
}

const Dictionary& Value::dictionary() const {
  if (const auto* entries = get<Dictionary>()) return *entries;
  throw Error("expected a dictionary, not " + description());
}

std::size_t Value::size() const {
  if (const auto* string = get<MarkedText>()) return 1 + (string->bytes_held() / bytes_per_step);
  if (const auto* sequence = get<Sequence>()) return sequence->extent.size;
  return is<Dictionary>() ? dictionary().extent().size : 1;
}

int Value::depth() const {
  if (const auto* function = get<Function>()) return 1 + function->subject.depth();
  if (const auto* sequence = get<Sequence>()) return sequence->extent.depth;
  return is<Dictionary>() ? dictionary().extent().depth : 0;
}

void Extent::include(const Value& member) {
  size += member.size();
  depth = std::max(depth, member.depth() + 1);
  require_modest_size(size);
  if (depth > max_value_depth)
    throw Error("a value is nested more than " + std::to_string(max_value_depth) + " deep");
}

bool Dictionary::KeyOrder::operator()(const Value& left, const Value& right) const {
  if (left.is<MarkedText>() && right.is<MarkedText>()) return left.text().str() < right.text().str();
  if (left.is_integral() && right.is_integral()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.number() < right.number();
  return std::pair(left.is<MarkedText>(), left.is_number()) <
         std::pair(right.is<MarkedText>(), right.is_number());
}

void Dictionary::set(const Value& key, const Value& value) {
  if (!can_be_key(key)) unsupported(key.description() + " as a key");
  extent_.include(key);
  extent_.include(value);
  const auto [place, is_new] = places_.emplace(key, entries_.size());
  if (is_new)
    entries_.emplace_back(key, value);
  else
    entries_[place->second].second = value;
}

const Value* Dictionary::find(const Value& key) const {
  const auto place = can_be_key(key) ? places_.find(key) : places_.end();
  return place != places_.end() ? &entries_[place->second].second : nullptr;
}

} // namespace fh::language::jinja
