#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/operations.h"

#include <algorithm>
#include <cstring>

namespace fh::language::jinja {
namespace {

using Integer = Value::Integer;

[[noreturn]] void refuse(const std::string& symbol, const Value& left, const Value& right) {
  unsupported("'" + symbol + "' between " + left.description() + " and " + right.description());
}

bool is_number(const Value& value) { return value.is<Integer>() || value.is<bool>(); }

// Python rounds a quotient down, so a remainder has the sign of the divisor.
Integer divide(const std::string& symbol, Integer left, Integer right) {
  if (right == 0) throw Error("division by zero");
  if (right == -1 && left == INT64_MIN) unsupported("an integer past 64 bits");
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  return symbol == "%" ? left % right + (rounded_up ? right : 0) : left / right - (rounded_up ? 1 : 0);
}

Integer calculate(const std::string& symbol, Integer left, Integer right) {
  if (symbol == "%" || symbol == "//") return divide(symbol, left, right);
  Integer result = 0;
  bool overflow = false;
  if (symbol == "+")
    overflow = __builtin_add_overflow(left, right, &result);
  else if (symbol == "-")
    overflow = __builtin_sub_overflow(left, right, &result);
  else if (symbol == "*")
    overflow = __builtin_mul_overflow(left, right, &result);
  else
    unsupported("the operator '" + symbol + "'");
  if (overflow) unsupported("an integer past 64 bits");
  return result;
}

bool contains(const Value& container, const Value& member) {
  if (container.is<Value::Undefined>()) return false;
  if (const auto* list = container.get<Value::List>())
    return std::find(list->begin(), list->end(), member) != list->end();
  if (const auto* dictionary = container.get<Value::Dictionary>())
    return member.is<MarkedText>() && dictionary->contains(member.text().str());
  if (!container.is<MarkedText>() || !member.is<MarkedText>()) refuse("in", member, container);
  // memmem is used, because std::string::find may take time in proportion to the product of the lengths.
  const std::string &whole = container.text().str(), &part = member.text().str();
  return memmem(whole.data(), whole.size(), part.data(), part.size()) != nullptr;
}

Integer slice_bound(const Value& bound, Integer size, Integer fallback) {
  if (bound.is<Value::None>()) return fallback;
  return std::clamp<Integer>(bound.integer() < 0 ? bound.integer() + size : bound.integer(), 0, size);
}

} // namespace

Value apply_unary(const std::string& symbol, const Value& operand) {
  if (symbol == "not") return !operand.truthy();
  return calculate(symbol, 0, operand.integer());
}

Value apply_binary(const std::string& symbol, const Value& left, const Value& right) {
  if (symbol == "~" || (symbol == "+" && left.is<MarkedText>() && right.is<MarkedText>())) {
    MarkedText joined = left.printed();
    joined += right.printed();
    return joined;
  }
  if (!is_number(left) || !is_number(right)) refuse(symbol, left, right);
  return calculate(symbol, left.integer(), right.integer());
}

bool compare(const std::string& symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "in") return contains(right, left);
  if (!is_number(left) || !is_number(right)) refuse(symbol, left, right);
  if (left == right) return symbol.ends_with('=');
  return symbol.starts_with('<') == (left.integer() < right.integer());
}

Value item(const Value& object, const Value& key) {
  const std::string name = key.printed().str();
  if (object.is<Value::Undefined>()) throw Error("cannot take '" + name + "' from " + object.description());
  if (object.is<MarkedText>() && is_number(key)) unsupported("indexing a string");
  if (const auto* dictionary = object.get<Value::Dictionary>()) {
    if (const auto found = dictionary->find(name); found != dictionary->end()) return found->second;
  }
  if (const auto* list = object.get<Value::List>(); list != nullptr && is_number(key)) {
    const Integer index = key.integer() < 0 ? key.integer() + std::ssize(*list) : key.integer();
    if (index >= 0 && index < std::ssize(*list)) return (*list)[index];
  }
  return Value::Undefined{name};
}

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  const auto* list = object.get<Value::List>();
  if (list == nullptr) unsupported("slicing " + object.description());
  if (!step.is<Value::None>()) unsupported("a slice with a step");
  const Integer size = std::ssize(*list);
  const Integer begin = slice_bound(start, size, 0);
  return Value::List(list->begin() + begin, list->begin() + std::max(begin, slice_bound(stop, size, size)));
}

} // namespace fh::language::jinja
