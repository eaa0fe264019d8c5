#include "runtime/text/jinja/parser.h"

#include "runtime/text/jinja/expression_parser.h"

#include <array>
#include <utility>

namespace fh::language::jinja {
namespace {

constexpr std::array<std::string_view, 4> unsupported_blocks{"call", "with", "block", "autoescape"};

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
    if (tag == "macro") return macro(line);
    if (tag == "break" || tag == "continue") return loop_control(line, tag);
    // `generation` marks the assistant's text for training, and changes none of it.
    if (tag == "filter" || tag == "generation")
      return with_block({Statement::Kind::output, line}, "end" + tag);
    skip_tag();
    if (std::ranges::count(unsupported_blocks, tag) != 0) block_until("end" + tag);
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
    Statement result{Statement::Kind::loop, line};
    result.expressions.push_back(parse_target(tokens_));
    tokens_.expect("in");
    result.expressions.push_back(parse_unconditional_expression(tokens_));
    if (tokens_.accept("if")) result.expressions.push_back(parse_expression(tokens_));
    const bool is_recursive = tokens_.accept("recursive");
    end_tag();
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    result.blocks.push_back(block());
    is_in_loop_ = was_in_loop;
    if (tokens_.accept("else")) {
      end_tag();
      result.blocks.push_back(block());
    }
    close("endfor");
    if (is_recursive) return {Statement::Kind::unsupported, line, "a recursive loop"};
    return result;
  }

  Statement loop_control(int line, const std::string& tag) {
    if (!is_in_loop_) throw Fault(line, "'" + tag + "' is outside a loop");
    end_tag();
    return {tag == "break" ? Statement::Kind::leave_loop : Statement::Kind::next_iteration, line};
  }

  Statement assignment(int line) {
    Statement result{Statement::Kind::assignment, line};
    result.expressions.push_back(parse_target(tokens_));
    if (tokens_.accept("=")) return with_expression(std::move(result));
    if (tokens_.at(Token::Kind::name)) tokens_.fail("'='");
    return with_block(std::move(result), "endset");
  }

  Statement macro(int line) {
    Statement result{Statement::Kind::macro, line, tokens_.expect(Token::Kind::name, "the macro's name")};
    result.expressions = parse_parameters(tokens_);
    end_tag();
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    result.blocks.push_back(block_until("endmacro"));
    is_in_loop_ = was_in_loop;
    return result;
  }

  /// Reads the filters that end the tag, and the block whose text they get.
  Statement with_block(Statement statement, std::string_view closer) {
    statement.expressions.push_back(parse_block_filters(tokens_));
    end_tag();
    statement.blocks.push_back(block_until(closer));
    return statement;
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

  Block block_until(std::string_view closer) {
    Block body = block();
    close(closer);
    return body;
  }

  TokenStream tokens_;
  bool is_in_loop_ = false;
};

} // namespace

Block parse(std::string_view source) { return Parser(source).whole_template(); }

} // namespace fh::language::jinja
