#include "runtime/text/jinja/operators.h"

#include "runtime/text/jinja/access.h"
#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/formatting.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/jinja/string_operations.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <tuple>

namespace fh::language::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view symbol, const Value& left, const Value& right) {
  throw Error("cannot apply '" + std::string(symbol) + "' to " + left.description() + " and " +
              right.description());
}

void require_fit(bool fits) {
  if (!fits) unsupported("an integer past 64 bits");
}

Integer product(Integer left, Integer right) {
  Integer result = 0;
  require_fit(!__builtin_mul_overflow(left, right, &result));
  return result;
}

Integer power(Integer base, Integer exponent) {
  if (exponent == 0) return 1;
  const Integer root = power(base, exponent / 2);
  return product(product(root, root), exponent % 2 == 1 ? base : 1);
}

// Python rounds a quotient down, so a remainder has the sign of the divisor.
Integer calculate(std::string_view symbol, Integer left, Integer right) {
  if (symbol == "*") return product(left, right);
  if (symbol == "**") return power(left, right);
  if (symbol == "+" || symbol == "-") {
    Integer result = 0;
    require_fit(symbol == "+" ? !__builtin_add_overflow(left, right, &result)
                              : !__builtin_sub_overflow(left, right, &result));
    return result;
  }
  require_fit(right != -1 || left != INT64_MIN);
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  return symbol == "%" ? (left % right) + (rounded_up ? right : 0) : (left / right) - (rounded_up ? 1 : 0);
}

double calculate(std::string_view symbol, double left, double right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "/") return left / right;
  if (symbol == "**") return std::pow(left, right);
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  return symbol == "%" ? std::copysign(remainder, right) : std::round((left - remainder) / right);
}

Value arithmetic(std::string_view symbol, const Value& left, const Value& right) {
  if ((symbol.starts_with('/') || symbol == "%") && right.number() == 0) throw Error("division by zero");
  const bool is_whole =
      left.is_integral() && right.is_integral() && symbol != "/" && (symbol != "**" || right.integer() >= 0);
  if (is_whole) return calculate(symbol, left.integer(), right.integer());
  return calculate(symbol, left.number(), right.number());
}

bool is_list_or_tuple(const Value& value) { return value.is(Form::list) || value.is(Form::tuple); }

bool are_like_sequences(const Value& left, const Value& right) {
  return is_list_or_tuple(left) && right.is(left.get<Sequence>()->form);
}

Value add_strings(const Value& left, const Value& right, Budget& budget) {
  TextBuilder sum(budget);
  if (!left.is_html() && !right.is_html()) return sum.add(left.text()).add(right.text()).take();
  return Value(sum.add(escape_html(left, budget)).add(escape_html(right, budget)).take()).as_html();
}

Value add_sequences(const Sequence& left, const Sequence& right, Budget& budget) {
  budget.spend(left.elements.size() + right.elements.size());
  List sum = left.elements;
  sum.insert(sum.end(), right.elements.begin(), right.elements.end());
  return {std::move(sum), left.form};
}

Value repeat(const Value& unit, Integer count, Budget& budget) {
  if (!unit.truthy()) return unit;
  if (unit.is<MarkedText>()) {
    TextBuilder text(budget);
    for (Integer i = 0; i < count; ++i) text.add(unit.text());
    return Value(text.take()).as_html(unit.is_html());
  }
  const Sequence& sequence = *unit.get<Sequence>();
  List copies;
  for (Integer i = 0; i < count; ++i) {
    budget.spend(sequence.elements.size());
    require_modest_size(copies.size());
    copies.insert(copies.end(), sequence.elements.begin(), sequence.elements.end());
  }
  return {std::move(copies), sequence.form};
}

std::partial_ordering order_of_numbers(const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) return left.integer() <=> right.integer();
  return left.number() <=> right.number();
}

bool are_equal(const Value& left, const Value& right, Budget& budget);

bool have_equal_entries(const Dictionary& left, const Dictionary& right, Budget& budget) {
  return left.entries().size() == right.entries().size() &&
         std::ranges::all_of(left.entries(), [&](const Dictionary::Entry& entry) {
           budget.spend_on_text(entry.first);
           const Value* other = right.find(entry.first);
           return other != nullptr && are_equal(entry.second, *other, budget);
         });
}

bool are_equal(const Value& left, const Value& right, Budget& budget) {
  budget.spend(1);
  if (left.is_number() && right.is_number()) return std::is_eq(order_of_numbers(left, right));
  if (!left.has_type_of(right)) return false;
  if (left.is<MarkedText>()) {
    budget.spend_bytes(std::min(left.text().size(), right.text().size()));
    return left.text().str() == right.text().str();
  }
  if (const auto* sequence = left.get<Sequence>())
    return right.is(sequence->form) &&
           std::ranges::equal(sequence->elements, right.get<Sequence>()->elements,
                              [&](const Value& a, const Value& b) { return are_equal(a, b, budget); });
  if (left.is<Dictionary>()) return have_equal_entries(left.dictionary(), right.dictionary(), budget);
  if (const auto* space = left.get<Namespace>()) return space->variables == right.get<Namespace>()->variables;
  if (left.is<None>() || left.is<Undefined>()) return true;
  unsupported("comparing " + left.description());
}

std::partial_ordering order_of(std::string_view symbol, const Value& left, const Value& right,
                               Budget& budget) {
  budget.spend_on_text(left);
  if (left.is_number() && right.is_number()) return order_of_numbers(left, right);
  if (left.is<MarkedText>() && right.is<MarkedText>()) return left.text().str() <=> right.text().str();
  if (!are_like_sequences(left, right)) refuse_operands(symbol, left, right);
  const List &first = left.get<Sequence>()->elements, &second = right.get<Sequence>()->elements;
  for (std::size_t i = 0; i < std::min(first.size(), second.size()); ++i)
    if (!are_equal(first[i], second[i], budget)) return order_of(symbol, first[i], second[i], budget);
  return first.size() <=> second.size();
}

bool contains(const Value& container, const Value& member, Budget& budget) {
  if (container.is<Undefined>()) return false;
  if (const auto* sequence = container.get<Sequence>()) {
    for (std::size_t i = sequence->consumed; i < sequence->elements.size(); ++i) {
      if (sequence->form == Form::generator) ++sequence->consumed;
      if (are_equal(sequence->elements[i], member, budget)) return true;
    }
    return false;
  }
  budget.spend_on_text(member);
  if (container.is<Dictionary>() && !member.is(Form::list) && !member.is<Dictionary>())
    return container.dictionary().find(member) != nullptr;
  if (!container.is<MarkedText>() || !member.is<MarkedText>()) refuse_operands("in", member, container);
  return !matches(container.text().str(), member.text().str(), 1, Side::left, budget).empty();
}

} // namespace

Value apply_unary(std::string_view symbol, const Value& operand) {
  if (symbol == "not") return !operand.truthy();
  if (operand.is_integral()) return calculate(symbol, Integer{0}, operand.integer());
  return symbol == "-" ? -operand.number() : operand.number();
}

Value apply_binary(std::string_view symbol, const Value& left, const Value& right, Budget& budget) {
  if (symbol == "~")
    return TextBuilder(budget).add(printed(left, budget).text()).add(printed(right, budget).text()).take();
  if (left.is_number() && right.is_number()) return arithmetic(symbol, left, right);
  if (symbol == "+" && left.is<MarkedText>() && right.is<MarkedText>())
    return add_strings(left, right, budget);
  if (symbol == "+" && are_like_sequences(left, right))
    return add_sequences(*left.get<Sequence>(), *right.get<Sequence>(), budget);
  if (symbol == "%" && left.is<MarkedText>())
    return format_percents(left, right.is(Form::tuple) ? elements_of(right, budget) : List(1, right), budget);
  const auto& [unit, count] = left.is_integral() ? std::tie(right, left) : std::tie(left, right);
  if (symbol == "*" && count.is_integral() && (unit.is<MarkedText>() || is_list_or_tuple(unit)))
    return repeat(unit, count.integer(), budget);
  refuse_operands(symbol, left, right);
}

bool compare(std::string_view symbol, const Value& left, const Value& right, Budget& budget) {
  if (symbol == "==" || symbol == "!=") return are_equal(left, right, budget) == (symbol == "==");
  if (symbol.ends_with("in")) return contains(right, left, budget) == (symbol == "in");
  const std::partial_ordering order = order_of(symbol, left, right, budget);
  if (std::is_eq(order)) return symbol.ends_with('=');
  return symbol.starts_with('<') ? std::is_lt(order) : std::is_gt(order);
}

Integer truncated(const Value& number) {
  if (number.is_integral()) return number.integer();
  require_fit(std::abs(number.number()) < 0x1p63);
  return static_cast<Integer>(number.number());
}

// A multimap does the sorting. It is stable, and unlike std::sort it stays within bounds when a NaN makes the
// order inconsistent.
std::vector<Dictionary::Entry> sorted_by_key(const std::vector<Dictionary::Entry>& entries, bool descending,
                                             Budget& budget) {
  const auto precedes = [&](const Value& a, const Value& b) {
    return compare(descending ? ">" : "<", a, b, budget);
  };
  const std::multimap<Value, Value, decltype(precedes)> tree(entries.begin(), entries.end(), precedes);
  return {tree.begin(), tree.end()};
}

} // namespace fh::language::jinja
