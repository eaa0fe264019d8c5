#include "runtime/text/jinja/expression_parser.h"

#include <array>

namespace fh::language::jinja {
namespace {

using Kind = Expression::Kind;

// The tree's height is limited to protect the stack: a long chain such as a + b + c is parsed in a loop, but
// evaluated by recursion.
constexpr int max_height = 256;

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

/// Recursive descent: one function for each level of precedence, loosest first.
class ExpressionParser {
public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression tuple() {
    Expression first = conditional();
    if (!tokens_.at(",")) return first;
    const auto line = first.line;
    Expression elements = node(Kind::list, line, "", std::move(first));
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

private:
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
    Expression left = arithmetic(0);
    for (bool chained = false;; chained = true) {
      const int line = tokens_.line();
      const bool negated = tokens_.at("in", 1) && tokens_.accept("not");
      if (!at_any(operators)) return left;
      left = infix(Kind::comparison, std::move(left), [&] { return arithmetic(0); });
      if (negated) left = node(Kind::unary, line, "not", std::move(left));
      if (chained) left = node(Kind::unsupported, line, "a chain of comparisons");
    }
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
      const int line = tokens_.line();
      if (tokens_.accept("|")) {
        subject = node(Kind::filter, line, tokens_.expect(Token::Kind::name, "a filter"), std::move(subject));
        if (tokens_.accept("(")) read_arguments(subject);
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
    else if (at_name || tokens_.at(Token::Kind::string) || tokens_.at(Token::Kind::number) || tokens_.at("["))
      attach(result, accessed(primary()));
    if (negated) return node(Kind::unary, line, "not", std::move(result));
    return result;
  }

  Expression accessed(Expression object) {
    for (;;) {
      const int line = tokens_.line();
      if (tokens_.accept(".")) {
        object = tokens_.at(Token::Kind::number)
                     ? node(Kind::item, line, "", std::move(object), primary())
                     : node(Kind::attribute, line, tokens_.expect(Token::Kind::name, "an attribute"),
                            std::move(object));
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
      return tokens_.at(":") || tokens_.at("]") ? node(Kind::name, line, "none") : conditional();
    };
    Expression result =
        node(Kind::item, line, "", std::move(object), tokens_.at(":") ? bound() : conditional());
    if (!tokens_.accept(":")) return result;
    result.kind = Kind::slice;
    attach(result, bound());
    attach(result, tokens_.accept(":") ? bound() : node(Kind::name, line, "none"));
    return result;
  }

  Expression primary() {
    const int line = tokens_.line();
    if (tokens_.at(Token::Kind::name)) return node(Kind::name, line, tokens_.take());
    if (tokens_.at(Token::Kind::number)) return node(Kind::number, line, tokens_.take());
    if (tokens_.at(Token::Kind::string)) {
      Expression literal = node(Kind::string, line, "");
      while (tokens_.at(Token::Kind::string)) literal.text += tokens_.take();
      return literal;
    }
    if (tokens_.accept("(")) {
      Expression inner = tokens_.at(")") ? node(Kind::list, line, "") : tuple();
      tokens_.expect(")");
      return inner;
    }
    if (tokens_.accept("[")) {
      Expression list = node(Kind::list, line, "");
      read_until("]", [&] { attach(list, conditional()); });
      return list;
    }
    if (!tokens_.accept("{")) tokens_.fail("an expression");
    read_until("}", [&] {
      conditional();
      tokens_.expect(":");
      conditional();
    });
    return node(Kind::unsupported, line, "a dictionary literal");
  }

  void read_arguments(Expression& call) {
    read_until(")", [&] {
      const int line = tokens_.line();
      if (!tokens_.at(Token::Kind::name) || !tokens_.at("=", 1)) {
        attach(call, conditional());
        return;
      }
      attach(call, node(Kind::unsupported, line, "the keyword argument '" + tokens_.take() + "'"));
      tokens_.expect("=");
      conditional();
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

} // namespace fh::language::jinja
