// A tree-walking interpreter for chat templates, with a budget of steps. For example,
//
//   {% for m in messages %}{{ m.content }}{% endfor %}
//
// opens a scope for each message, and appends its content to the output with the marks of MarkedText intact.
#include "runtime/text/jinja/evaluator.h"

#include "runtime/text/jinja/access.h"
#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/loop.h"
#include "runtime/text/jinja/operators.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/jinja/scopes.h"

#include <algorithm>
#include <utility>

namespace fh::language::jinja {
namespace {

/// Statements, expressions and calls of macros within one another share this limit, which protects the stack.
constexpr int max_evaluation_depth = 1024;

/// Real templates search or copy the whole conversation for each message, so a longer one gets more steps.
std::size_t steps_allowed(const Variables& variables) {
  std::size_t steps = std::size_t{1} << 21;
  for (const auto& [name, value] : variables) steps += 1024 * value.size();
  return std::min(steps, std::size_t{1} << 26);
}

/// How a block ended.
enum class Flow : std::uint8_t { onward, leave_loop, next_iteration };

class Evaluator {
public:
  Evaluator(Variables variables, std::time_t now)
      : rendering_{Budget(steps_allowed(variables)), now}, scopes_(std::move(variables)), output_(budget()) {}

  MarkedText render(const Block& body) && {
    run(body);
    return output_.take();
  }

private:
  Budget& budget() { return rendering_.budget; }

  /// Pays for a statement or an expression, and gives an Error the line of the innermost one.
  auto visit(const auto& node, const auto& action) {
    try {
      if (++depth_ > max_evaluation_depth)
        throw Error("macros, blocks and expressions are nested more than " +
                    std::to_string(max_evaluation_depth) + " deep");
      budget().spend_bytes(bytes_per_step + node.text.size());
      auto result = action();
      --depth_;
      return result;
    } catch (const Fault&) {
      throw;
    } catch (const Error& error) {
      throw Fault(node.line, error.what());
    }
  }

  Flow run(const Block& block) {
    for (const Statement& statement : block)
      if (const Flow flow = visit(statement, [&] { return run(statement); }); flow != Flow::onward)
        return flow;
    return Flow::onward;
  }

  Flow run(const Statement& statement) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
    case Kind::text: output_.add(statement.text, false); break;
    case Kind::output:
    case Kind::assignment: return run_expression(statement);
    case Kind::choice: return run_choice(statement);
    case Kind::loop: return run_loop(statement);
    case Kind::leave_loop: return Flow::leave_loop;
    case Kind::next_iteration: return Flow::next_iteration;
    case Kind::macro: scopes_.set(statement.text, Macro{&statement, scopes_.current()}); break;
    case Kind::unsupported: unsupported(statement.text);
    }
    return Flow::onward;
  }

  /// Runs a block, and keeps its text out of the output.
  std::pair<MarkedText, Flow> capture(const Block& block) {
    TextBuilder outer = std::exchange(output_, TextBuilder(budget()));
    const Flow flow = run(block);
    return {std::exchange(output_, std::move(outer)).take(), flow};
  }

  Flow run_expression(const Statement& statement) {
    if (!statement.blocks.empty()) {
      auto [text, flow] = scopes_.within(scopes_.current(), [&] { return capture(statement.blocks[0]); });
      if (flow != Flow::onward) return flow;
      captured_ = std::move(text);
    }
    const Value value = value_of(statement.expressions.back());
    if (statement.kind == Statement::Kind::output)
      output_.add(printed(value, budget()).text());
    else
      assign(statement.expressions[0], value);
    return Flow::onward;
  }

  void assign(const Expression& target, const Value& value) {
    budget().spend_bytes(bytes_per_step + target.text.size());
    if (target.kind == Expression::Kind::name) return scopes_.set(target.text, value);
    if (target.kind == Expression::Kind::attribute) {
      const Value object = value_of(target.operands[0]);
      if (!object.is<Namespace>()) throw Error("cannot set an attribute of " + object.description());
      object.get<Namespace>()->variables->insert_or_assign(target.text, value);
      return;
    }
    const List parts = elements_of(value, budget());
    if (parts.size() != target.operands.size())
      throw Error("cannot unpack " + std::to_string(parts.size()) + " values into " +
                  std::to_string(target.operands.size()) + " variables");
    for (std::size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i]);
  }

  Flow run_choice(const Statement& choice) {
    std::size_t taken = 0;
    while (taken < choice.expressions.size() && !value_of(choice.expressions[taken]).truthy()) ++taken;
    return taken < choice.blocks.size() ? run(choice.blocks[taken]) : Flow::onward;
  }

  // As in Jinja, each iteration has a scope of its own, so what it sets is gone in the next.
  Flow run_loop(const Statement& statement) {
    const std::size_t outer = scopes_.current();
    const auto accepts = [&](const Value& element) {
      return scopes_.within(outer, [&] {
        assign(statement.expressions[0], element);
        return value_of(statement.expressions[2]).truthy();
      });
    };
    const auto loop = std::make_shared<Loop>(elements_of(value_of(statement.expressions[1]), budget()),
                                             statement.expressions.size() > 2 ? accepts : Loop::Condition());
    // Jinja runs the `else` block unless some iteration has reached the end of the body.
    bool has_finished_one = false;
    while (const std::optional<Value> element = loop->advance()) {
      const Flow flow = scopes_.within(outer, [&] {
        assign(statement.expressions[0], *element);
        scopes_.set("loop", std::weak_ptr(loop));
        return run(statement.blocks[0]);
      });
      if (flow == Flow::leave_loop) break;
      has_finished_one |= flow == Flow::onward;
    }
    if (has_finished_one || statement.blocks.size() == 1) return Flow::onward;
    return scopes_.within(outer, [&] { return run(statement.blocks[1]); });
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments) {
    const std::vector<Expression>& parameters = macro.expressions;
    std::vector<const Expression*> defaulted;
    std::size_t used = 0;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const std::string& name = parameters[i].text;
      budget().spend_bytes((1 + arguments.named.size()) * (bytes_per_step + name.size()));
      const Value* given = i < arguments.positional.size() ? &arguments.positional[i] : arguments.find(name);
      scopes_.set(name, given != nullptr ? *given : Undefined{name});
      if (given != nullptr)
        ++used;
      else if (!parameters[i].operands.empty())
        defaulted.push_back(&parameters[i]);
    }
    if (used < arguments.positional.size() + arguments.named.size())
      throw Error("the macro '" + macro.text + "' is given an argument that it has no parameter for");
    for (const Expression* parameter : defaulted)
      scopes_.set(parameter->text, value_of(parameter->operands[0]));
  }

  Value call(const Expression& expression) {
    const Expression& source = expression.operands[0];
    const Value callee = value_of(source);
    if (const auto* function = callee.get<Function>())
      return call_function(*function, arguments_of(expression), rendering_);
    if (const auto* macro = callee.get<Macro>()) {
      const Arguments arguments = arguments_of(expression);
      return scopes_.within(macro->scope, [&] {
        bind_parameters(*macro->definition, arguments);
        return capture(macro->definition->blocks[0]).first;
      });
    }
    if (source.kind == Expression::Kind::attribute && callee.is<Undefined>())
      unsupported("the method '" + source.text + "' of " + value_of(source.operands[0]).description());
    throw Error("cannot call " + callee.description());
  }

  /// Evaluates the arguments of a call, a filter or a test, which are the operands after the first.
  Arguments arguments_of(const Expression& expression) {
    Arguments arguments;
    for (const Expression& operand : std::span(expression.operands).subspan(1))
      if (operand.kind == Expression::Kind::keyword)
        arguments.named.emplace_back(operand.text, value_of(operand));
      else
        arguments.positional.push_back(value_of(operand));
    return arguments;
  }

  Value apply(const Builtin& builtin, const Expression& expression) {
    const Value subject = value_of(expression.operands[0]);
    return Call::make(builtin, subject, arguments_of(expression), rendering_);
  }

  Value value_of(const Expression& expression) {
    return visit(expression, [&] { return compute(expression); });
  }

  Value compute(const Expression& expression) {
    using Kind = Expression::Kind;
    switch (expression.kind) {
    case Kind::constant: return expression.value;
    case Kind::name: return look_up(expression.text);
    case Kind::keyword:
    case Kind::comparison: return value_of(expression.operands[0]);
    case Kind::call: return call(expression);
    case Kind::filter: return apply(filter_named(expression.text), expression);
    case Kind::test: return apply(test_named(expression.text), expression);
    case Kind::binary: return binary(expression);
    case Kind::comparisons: return holds(expression);
    case Kind::conditional: return choose(expression.operands);
    case Kind::captured: return captured_;
    case Kind::unsupported: unsupported(expression.text);
    default: break;
    }
    List operands;
    operands.reserve(expression.operands.size());
    for (const Expression& operand : expression.operands) operands.push_back(value_of(operand));
    return combine(expression, std::move(operands));
  }

  /// Computes an expression that needs all its operands.
  Value combine(const Expression& expression, List operands) {
    using Kind = Expression::Kind;
    switch (expression.kind) {
    case Kind::attribute: return attribute(operands[0], expression.value, budget());
    case Kind::item: return item(operands[0], operands[1], budget());
    case Kind::slice: return slice(operands[0], operands[1], operands[2], operands[3], budget());
    case Kind::unary: return apply_unary(expression.text, operands[0]);
    case Kind::dictionary: return dictionary_of(operands);
    default: return {std::move(operands), expression.kind == Kind::tuple ? Form::tuple : Form::list};
    }
  }

  Value dictionary_of(const List& keys_and_values) {
    Dictionary dictionary;
    for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
      budget().spend_on_text(keys_and_values[i]);
      dictionary.set(keys_and_values[i], keys_and_values[i + 1]);
    }
    return dictionary;
  }

  Value binary(const Expression& expression) {
    const std::string& symbol = expression.text;
    Value left = value_of(expression.operands[0]);
    if (symbol != "and" && symbol != "or")
      return apply_binary(symbol, left, value_of(expression.operands[1]), budget());
    if (left.truthy() == (symbol == "or")) return left;
    return value_of(expression.operands[1]);
  }

  bool holds(const Expression& chain) {
    Value left = value_of(chain.operands[0]);
    for (const Expression& link : std::span(chain.operands).subspan(1)) {
      Value right = value_of(link.operands[0]);
      if (!compare(link.text, left, right, budget())) return false;
      left = std::move(right);
    }
    return true;
  }

  Value choose(const std::vector<Expression>& operands) {
    if (value_of(operands[1]).truthy()) return value_of(operands[0]);
    return operands.size() > 2 ? value_of(operands[2]) : Undefined{"else"};
  }

  Value look_up(const std::string& name) const {
    if (const Value* value = scopes_.find(name)) return *value;
    if (find_builtin(global_functions(), name) != nullptr) return Function{name};
    return Undefined{name};
  }

  Rendering rendering_;
  Scopes scopes_;
  TextBuilder output_;
  Value captured_;
  int depth_ = 0;
};

} // namespace

MarkedText evaluate(const Block& body, Variables variables, std::time_t now) {
  return Evaluator(std::move(variables), now).render(body);
}

} // namespace fh::language::jinja
