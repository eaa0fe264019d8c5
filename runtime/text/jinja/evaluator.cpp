// A tree-walking interpreter for chat templates, with a budget of steps. For example, `{% for m in messages
// %}{{ m.content }}{% endfor %}` opens a scope for each message, and appends its content to the output with
// the marks of MarkedText intact.
#include "runtime/text/jinja/evaluator.h"

#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/operations.h"

#include <algorithm>
#include <charconv>

namespace fh::language::jinja {
namespace {

// One step is a statement, an operation, an element copied or compared, or 32 bytes of text. So this
// bounds both the time and the memory of a template that would go on for ever.
constexpr std::size_t max_steps = std::size_t{1} << 21;
constexpr std::size_t bytes_per_step = 32;

std::size_t steps_for(const Value& value) {
  return 1 + (value.is<MarkedText>() ? value.text().bytes_held() / bytes_per_step : 0);
}

/// Gives an Error the line of the innermost construct that it came from.
auto at_line(int line, const auto& action) {
  try {
    return action();
  } catch (const Fault&) {
    throw;
  } catch (const Error& error) {
    throw Fault(line, error.what());
  }
}

Value parse_integer(const std::string& spelling) {
  Value::Integer value = 0;
  const char* end = spelling.data() + spelling.size();
  const auto result = std::from_chars(spelling.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end) unsupported("the number " + spelling);
  return value;
}

Value loop_state(const Value::List& sequence, Value::Integer index) {
  const Value::Integer length = std::ssize(sequence);
  Value::Dictionary state{{"index0", index},
                          {"index", index + 1},
                          {"revindex0", length - index - 1},
                          {"revindex", length - index},
                          {"first", index == 0},
                          {"last", index + 1 == length},
                          {"length", length}};
  if (index > 0) state.emplace("previtem", sequence[index - 1]);
  if (index + 1 < length) state.emplace("nextitem", sequence[index + 1]);
  return state;
}

class Evaluator {
public:
  Evaluator(Value::Dictionary variables, std::time_t now) : scopes_{std::move(variables)}, now_(now) {}

  MarkedText render(const Block& body) && {
    run(body);
    return std::move(output_);
  }

private:
  void spend(std::size_t steps) {
    steps_ += steps;
    if (steps_ > max_steps)
      throw Error("the template takes more than " + std::to_string(max_steps) + " steps");
  }

  void spend_on_members(const Value& value) {
    const auto spend_on = [&](const Value& member) {
      spend(steps_for(member));
      spend_on_members(member);
    };
    if (const auto* list = value.get<Value::List>()) std::ranges::for_each(*list, spend_on);
    if (const auto* dictionary = value.get<Value::Dictionary>())
      for (const auto& [key, member] : *dictionary) spend_on(member);
  }

  void run(const Block& block) {
    for (const Statement& statement : block) at_line(statement.line, [&] { run(statement); });
  }

  void run(const Statement& statement) {
    using enum Statement::Kind;
    spend(1 + statement.text.size() / bytes_per_step);
    switch (statement.kind) {
    case text: output_ += MarkedText::markup(statement.text); break;
    case output: output_ += value_of(statement.expressions[0]).printed(); break;
    case assignment:
      scopes_.back().insert_or_assign(statement.text, value_of(statement.expressions[0]));
      break;
    case choice: run_choice(statement); break;
    case loop: run_loop(statement); break;
    case unsupported: jinja::unsupported(statement.text);
    }
  }

  void run_choice(const Statement& choice) {
    std::size_t taken = 0;
    while (taken < choice.expressions.size() && !value_of(choice.expressions[taken]).truthy()) ++taken;
    if (taken < choice.blocks.size()) run(choice.blocks[taken]);
  }

  // As in Jinja, each iteration has a scope of its own, so what it sets is gone in the next.
  void run_loop(const Statement& loop) {
    const Value sequence = value_of(loop.expressions[0]);
    if (sequence.is<Value::Undefined>()) return;
    const auto* list = sequence.get<Value::List>();
    if (list == nullptr) unsupported("a loop over " + sequence.description());
    for (Value::Integer index = 0; index < std::ssize(*list); ++index) {
      const Value state = loop_state(*list, index);
      spend(state.get<Value::Dictionary>()->size() + (loop.text.size() / bytes_per_step));
      scopes_.push_back({{loop.text, (*list)[index]}, {"loop", state}});
      run(loop.blocks[0]);
      scopes_.pop_back();
    }
  }

  Value value_of(const Expression& expression) {
    return at_line(expression.line, [&] {
      Value value = compute(expression);
      spend(steps_for(value) + (expression.text.size() / bytes_per_step));
      return value;
    });
  }

  Value::List values_of(const Expression& expression, std::size_t first) {
    Value::List values;
    for (std::size_t i = first; i < expression.operands.size(); ++i)
      values.push_back(value_of(expression.operands[i]));
    return values;
  }

  Value compute(const Expression& expression) {
    using Kind = Expression::Kind;
    const std::string& text = expression.text;
    const auto operand = [&](std::size_t index) { return value_of(expression.operands[index]); };
    const Arguments arguments = [&] { return values_of(expression, 1); };
    switch (expression.kind) {
    case Kind::string: return MarkedText::markup(text);
    case Kind::number: return parse_integer(text);
    case Kind::name: return look_up(text);
    case Kind::list: return list(expression);
    case Kind::attribute: return item(operand(0), MarkedText::markup(text));
    case Kind::item: {
      const Value object = operand(0);
      return item(object, operand(1));
    }
    case Kind::slice: {
      const Value::List parts = values_of(expression, 0);
      Value result = slice(parts[0], parts[1], parts[2], parts[3]);
      spend(result.get<Value::List>()->size());
      return result;
    }
    case Kind::call: {
      const Expression& callee = expression.operands[0];
      if (callee.kind == Kind::attribute)
        return call_method(callee.text, value_of(callee.operands[0]), arguments);
      return call_function(operand(0), arguments, now_);
    }
    case Kind::filter: return apply_filter(text, operand(0), arguments);
    case Kind::test: return apply_test(text, operand(0), arguments);
    case Kind::unary: return apply_unary(text, operand(0));
    case Kind::binary: {
      Value left = operand(0);
      if (text == "and" || text == "or") return left.truthy() == (text == "and") ? operand(1) : left;
      return apply_binary(text, left, operand(1));
    }
    case Kind::comparison: {
      const Value left = operand(0), right = operand(1);
      spend_on_members(right);
      return compare(text, left, right);
    }
    case Kind::conditional:
      if (operand(1).truthy()) return operand(0);
      return expression.operands.size() > 2 ? operand(2) : Value::Undefined{"else"};
    case Kind::unsupported: break;
    }
    unsupported(text);
  }

  // Lists stay flat, so that comparing or freeing one cannot recurse without a bound.
  Value list(const Expression& literal) {
    Value::List elements = values_of(literal, 0);
    for (const Value& element : elements)
      if (element.is<Value::List>() || element.is<Value::Dictionary>())
        unsupported(element.description() + " inside a list literal");
    return elements;
  }

  Value look_up(const std::string& name) const {
    if (name == "true" || name == "True") return true;
    if (name == "false" || name == "False") return false;
    if (name == "none" || name == "None") return Value::None{};
    for (size_t depth = scopes_.size(); depth > 0; --depth)
      if (const auto found = scopes_[depth - 1].find(name); found != scopes_[depth - 1].end())
        return found->second;
    if (is_function(name)) return Value::Function{name};
    return Value::Undefined{name};
  }

  std::vector<Value::Dictionary> scopes_;
  std::time_t now_;
  MarkedText output_;
  std::size_t steps_ = 0;
};

} // namespace

MarkedText evaluate(const Block& body, Value::Dictionary variables, std::time_t now) {
  return Evaluator(std::move(variables), now).render(body);
}

} // namespace fh::language::jinja
