#include "runtime/text/jinja/parser.h"

#include "runtime/text/jinja/expression_parser.h"

#include <array>

namespace fh::language::jinja {
namespace {

constexpr std::array<std::string_view, 8> unsupported_blocks{"macro", "call", "filter",     "with",
                                                             "block", "raw",  "autoescape", "generation"};

class Parser {
public:
  explicit Parser(std::string_view source) : tokens_(lex(source)) {}

  Block whole_template() {
    Block body = block();
    if (!tokens_.at(Token::Kind::end))
      throw Fault(tokens_.line(), "'" + tokens_.peek().text + "' has nothing to close");
    return body;
  }

private:
  /// Stops at the end of the template, or at the name in a tag that closes or divides a block.
  Block block() {
    return tokens_.nested([&] {
      Block body;
      while (!tokens_.at(Token::Kind::end)) {
        const Token& token = tokens_.peek();
        tokens_.take();
        if (token.kind == Token::Kind::text)
          body.push_back({Statement::Kind::text, token.line, token.text});
        else if (token.kind == Token::Kind::output_begin)
          body.push_back(with_expression({Statement::Kind::output, token.line}));
        else if (tokens_.at("elif") || tokens_.at("else") || tokens_.peek().text.starts_with("end"))
          break;
        else
          body.push_back(statement());
      }
      return body;
    });
  }

  Statement statement() {
    const int line = tokens_.line();
    const std::string& tag = tokens_.expect(Token::Kind::name, "the name of a tag");
    if (tag == "if") return choice(line);
    if (tag == "for") return loop(line);
    if (tag == "set") return assignment(line);
    skip_tag();
    if (std::ranges::count(unsupported_blocks, tag) != 0) skip_block("end" + tag);
    return {Statement::Kind::unsupported, line, "the tag '" + tag + "'"};
  }

  Statement choice(int line) {
    Statement result{Statement::Kind::choice, line};
    do {
      result = with_expression(std::move(result));
      result.blocks.push_back(block());
    } while (tokens_.accept("elif"));
    if (tokens_.accept("else")) {
      end_tag();
      result.blocks.push_back(block());
    }
    close("endif");
    return result;
  }

  Statement loop(int line) {
    Statement result{Statement::Kind::loop, line, tokens_.expect(Token::Kind::name, "the loop's variable")};
    std::string refused;
    while (tokens_.accept(",")) {
      refused = "a loop with several variables";
      tokens_.expect(Token::Kind::name, "a variable");
    }
    tokens_.expect("in");
    result.expressions.push_back(parse_unconditional_expression(tokens_));
    if (!tokens_.at(Token::Kind::tag_end)) refused = "'" + tokens_.peek().text + "' after a loop's sequence";
    skip_tag();
    result.blocks.push_back(block());
    if (tokens_.at("else")) {
      refused = "a loop's 'else'";
      skip_tag();
      block();
    }
    close("endfor");
    if (!refused.empty()) return {Statement::Kind::unsupported, line, refused};
    return result;
  }

  Statement assignment(int line) {
    const std::string& variable = tokens_.expect(Token::Kind::name, "a variable");
    if (tokens_.accept("=")) return with_expression({Statement::Kind::assignment, line, variable});
    const bool is_block = tokens_.at(Token::Kind::tag_end) || tokens_.at("|");
    skip_tag();
    if (is_block) skip_block("endset");
    return {Statement::Kind::unsupported, line,
            is_block ? "a 'set' block" : "'set' of anything but one variable"};
  }

  Statement with_expression(Statement statement) {
    statement.expressions.push_back(parse_expression(tokens_));
    end_tag();
    return statement;
  }

  void end_tag() { tokens_.expect(Token::Kind::tag_end, "the end of the tag"); }

  void close(std::string_view closer) {
    tokens_.expect(closer);
    end_tag();
  }

  // The lexer has made sure that every tag ends.
  void skip_tag() {
    while (!tokens_.at(Token::Kind::tag_end)) tokens_.take();
    end_tag();
  }

  void skip_block(std::string_view closer) {
    block();
    close(closer);
  }

  TokenStream tokens_;
};

} // namespace

Block parse(std::string_view source) { return Parser(source).whole_template(); }

} // namespace fh::language::jinja
