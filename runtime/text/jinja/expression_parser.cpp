#include "runtime/text/jinja/expression_parser.h"

#include <array>
#include <charconv>

namespace fh::language::jinja {
namespace {

using Kind = Expression::Kind;

// The tree's height is limited to protect the stack: a long chain such as a + b + c is parsed in a loop, but
// evaluated by recursion.
constexpr int max_height = 256;
// The number of arguments is limited too, since `map('map', 'map', ...)` recurses once for each.
constexpr std::size_t max_arguments = 256;

// Jinja's operators between comparisons and signs, loosest first.
constexpr std::array<std::array<std::string_view, 4>, 4> arithmetic_levels{
    {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};

void attach(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > max_height)
    throw Fault(parent.line, "the expression chains more than " + std::to_string(max_height) + " operations");
  parent.operands.push_back(std::move(operand));
}

template <typename... Operands>
Expression node(Kind kind, int line, std::string text, Operands... operands) {
  Expression result{kind, line, std::move(text)};
  (attach(result, std::move(operands)), ...);
  return result;
}

Expression constant(int line, Value value) {
  Expression result{Kind::constant, line};
  result.value = std::move(value);
  return result;
}

Expression number_literal(int line, const std::string& spelling) {
  std::string digits = spelling;
  std::erase(digits, '_');
  const auto is_read = [&](std::from_chars_result read) {
    return read.ec == std::errc() && read.ptr == digits.data() + digits.size();
  };
  const char *begin = digits.data(), *end = begin + digits.size();
  Integer whole = 0;
  double real = 0;
  if (digits.starts_with("0x") ? is_read(std::from_chars(begin + 2, end, whole, 16))
                               : is_read(std::from_chars(begin, end, whole)))
    return constant(line, whole);
  if (digits.find_first_of(".eE") != std::string::npos && is_read(std::from_chars(begin, end, real)))
    return constant(line, real);
  return node(Kind::unsupported, line, "the number " + spelling);
}

Expression name_or_constant(int line, const std::string& name) {
  if (name == "true" || name == "True") return constant(line, true);
  if (name == "false" || name == "False") return constant(line, false);
  if (name == "none" || name == "None") return constant(line, None{});
  return node(Kind::name, line, name);
}

/// Recursive descent: one function for each level of precedence, loosest first.
class ExpressionParser {
public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression tuple() {
    Expression first = conditional();
    if (!tokens_.at(",")) return first;
    const auto line = first.line;
    Expression elements = node(Kind::tuple, line, "", std::move(first));
    while (tokens_.accept(",") && !tokens_.at(")") && !tokens_.at(Token::Kind::tag_end))
      attach(elements, conditional());
    return elements;
  }

  Expression conditional() {
    return tokens_.nested([&] {
      Expression value = disjunction();
      while (tokens_.at("if")) {
        value = infix(Kind::conditional, std::move(value), [&] { return disjunction(); });
        if (tokens_.accept("else")) attach(value, conditional());
      }
      return value;
    });
  }

  Expression disjunction() {
    Expression left = conjunction();
    while (tokens_.at("or")) left = infix(Kind::binary, std::move(left), [&] { return conjunction(); });
    return left;
  }

  Expression target() {
    Expression first = single_target();
    if (!tokens_.at(",")) return first;
    Expression targets = node(Kind::tuple, tokens_.line(), "", std::move(first));
    while (tokens_.accept(",") && !tokens_.at(")")) attach(targets, single_target());
    return targets;
  }

  Expression block_filters() {
    Expression subject = node(Kind::captured, tokens_.line(), "");
    if (tokens_.at(Token::Kind::name)) subject = filter(std::move(subject));
    while (tokens_.accept("|")) subject = filter(std::move(subject));
    return subject;
  }

  std::vector<Expression> parameters() {
    std::vector<Expression> list;
    tokens_.expect("(");
    read_until(")", [&] {
      const int line = tokens_.line();
      list.push_back(node(Kind::keyword, line, tokens_.expect(Token::Kind::name, "a parameter")));
      if (tokens_.accept("=")) attach(list.back(), conditional());
    });
    return list;
  }

private:
  Expression single_target() {
    const int line = tokens_.line();
    if (tokens_.accept("(")) {
      Expression inner = tokens_.nested([&] { return target(); });
      tokens_.expect(")");
      return inner;
    }
    Expression variable = node(Kind::name, line, tokens_.expect(Token::Kind::name, "a variable"));
    if (tokens_.accept(".")) return attribute_of(std::move(variable));
    return variable;
  }

  Expression attribute_of(Expression object) {
    const int line = tokens_.line();
    Expression result =
        node(Kind::attribute, line, tokens_.expect(Token::Kind::name, "an attribute"), std::move(object));
    result.value = MarkedText::markup(result.text);
    return result;
  }

  Expression filter(Expression subject) {
    const int line = tokens_.line();
    Expression result =
        node(Kind::filter, line, tokens_.expect(Token::Kind::name, "a filter"), std::move(subject));
    if (tokens_.accept("(")) read_arguments(result);
    return result;
  }

  Expression conjunction() {
    Expression left = negation();
    while (tokens_.at("and")) left = infix(Kind::binary, std::move(left), [&] { return negation(); });
    return left;
  }

  Expression negation() {
    return tokens_.at("not") ? prefix([&] { return negation(); }) : comparison();
  }

  Expression comparison() {
    constexpr std::array<std::string_view, 7> operators{"==", "!=", "<", "<=", ">", ">=", "in"};
    const auto at_operator = [&] { return at_any(operators) || (tokens_.at("not") && tokens_.at("in", 1)); };
    Expression first = arithmetic(0);
    if (!at_operator()) return first;
    Expression chain = node(Kind::comparisons, tokens_.line(), "", std::move(first));
    while (at_operator()) {
      const int line = tokens_.line();
      std::string symbol = tokens_.accept("not") ? "not " : "";
      symbol += tokens_.take();
      attach(chain, node(Kind::comparison, line, symbol, arithmetic(0)));
    }
    return chain;
  }

  Expression arithmetic(std::size_t level) {
    if (level == arithmetic_levels.size()) return filtered(signed_operand());
    Expression left = arithmetic(level + 1);
    while (at_any(arithmetic_levels[level]))
      left = infix(Kind::binary, std::move(left), [&] { return arithmetic(level + 1); });
    return left;
  }

  Expression signed_operand() {
    if (tokens_.at("-") || tokens_.at("+")) return prefix([&] { return signed_operand(); });
    return accessed(primary());
  }

  Expression filtered(Expression subject) {
    for (;;) {
      if (tokens_.accept("|")) {
        subject = filter(std::move(subject));
      } else if (tokens_.accept("is")) {
        subject = test(std::move(subject));
      } else {
        return subject;
      }
    }
  }

  Expression test(Expression subject) {
    const int line = tokens_.line();
    const bool negated = tokens_.accept("not");
    Expression result =
        node(Kind::test, line, tokens_.expect(Token::Kind::name, "a test"), std::move(subject));
    const bool at_name =
        tokens_.at(Token::Kind::name) && !tokens_.at("and") && !tokens_.at("or") && !tokens_.at("else");
    if (tokens_.accept("("))
      read_arguments(result);
    else if (at_name || tokens_.at(Token::Kind::string) || tokens_.at(Token::Kind::number) ||
             tokens_.at("[") || tokens_.at("{"))
      attach(result, accessed(primary()));
    if (negated) return node(Kind::unary, line, "not", std::move(result));
    return result;
  }

  Expression accessed(Expression object) {
    for (;;) {
      const int line = tokens_.line();
      if (tokens_.accept(".")) {
        object = tokens_.at(Token::Kind::number) ? node(Kind::item, line, "", std::move(object), primary())
                                                 : attribute_of(std::move(object));
      } else if (tokens_.accept("[")) {
        object = subscript(std::move(object));
        tokens_.expect("]");
      } else if (tokens_.accept("(")) {
        object = node(Kind::call, line, "", std::move(object));
        read_arguments(object);
      } else {
        return object;
      }
    }
  }

  Expression subscript(Expression object) {
    const int line = tokens_.line();
    const auto bound = [&] {
      return tokens_.at(":") || tokens_.at("]") ? constant(line, None{}) : conditional();
    };
    Expression result =
        node(Kind::item, line, "", std::move(object), tokens_.at(":") ? bound() : conditional());
    if (!tokens_.accept(":")) return result;
    result.kind = Kind::slice;
    attach(result, bound());
    attach(result, tokens_.accept(":") ? bound() : constant(line, None{}));
    return result;
  }

  Expression primary() {
    const int line = tokens_.line();
    if (tokens_.at(Token::Kind::name)) return name_or_constant(line, tokens_.take());
    if (tokens_.at(Token::Kind::number)) return number_literal(line, tokens_.take());
    if (tokens_.at(Token::Kind::string)) {
      std::string literal;
      while (tokens_.at(Token::Kind::string)) literal += tokens_.take();
      return constant(line, MarkedText::markup(literal));
    }
    if (tokens_.accept("(")) {
      Expression inner = tokens_.at(")") ? node(Kind::tuple, line, "") : tuple();
      tokens_.expect(")");
      return inner;
    }
    if (tokens_.accept("[")) {
      Expression list = node(Kind::list, line, "");
      read_until("]", [&] { attach(list, conditional()); });
      return list;
    }
    if (!tokens_.accept("{")) tokens_.fail("an expression");
    Expression dictionary = node(Kind::dictionary, line, "");
    read_until("}", [&] {
      attach(dictionary, conditional());
      tokens_.expect(":");
      attach(dictionary, conditional());
    });
    return dictionary;
  }

  void read_arguments(Expression& call) {
    read_until(")", [&] {
      const int line = tokens_.line();
      if (call.operands.size() > max_arguments)
        throw Fault(line, "a call has more than " + std::to_string(max_arguments) + " arguments");
      if (tokens_.accept("*") || tokens_.accept("**")) {
        attach(call, node(Kind::unsupported, line, "unpacking into arguments", conditional()));
      } else if (tokens_.at(Token::Kind::name) && tokens_.at("=", 1)) {
        const std::string& name = tokens_.take();
        tokens_.expect("=");
        attach(call, node(Kind::keyword, line, name, conditional()));
      } else {
        attach(call, conditional());
      }
    });
  }

  void read_until(std::string_view closer, const auto& read_element) {
    while (!tokens_.at(closer)) {
      read_element();
      if (!tokens_.accept(",")) break;
    }
    tokens_.expect(closer);
  }

  bool at_any(const auto& words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return tokens_.at(word); });
  }

  Expression prefix(const auto& read_operand) {
    const int line = tokens_.line();
    const std::string& symbol = tokens_.take();
    return node(Kind::unary, line, symbol, tokens_.nested(read_operand));
  }

  Expression infix(Kind kind, Expression left, const auto& read_right) {
    const int line = tokens_.line();
    const std::string& symbol = tokens_.take();
    return node(kind, line, symbol, std::move(left), read_right());
  }

  TokenStream& tokens_;
};

} // namespace

Expression parse_expression(TokenStream& tokens) { return ExpressionParser(tokens).tuple(); }

Expression parse_unconditional_expression(TokenStream& tokens) {
  return ExpressionParser(tokens).disjunction();
}

Expression parse_target(TokenStream& tokens) { return ExpressionParser(tokens).target(); }

Expression parse_block_filters(TokenStream& tokens) { return ExpressionParser(tokens).block_filters(); }

std::vector<Expression> parse_parameters(TokenStream& tokens) {
  return ExpressionParser(tokens).parameters();
}

} // namespace fh::language::jinja
