#pragma once

#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/lexer.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace fh::language::jinja {

/// The parsers' place in the tokens, and how deep they have recursed.
class TokenStream {
public:
  static constexpr int max_nesting = 64;

  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  int line() const { return peek().line; }
  bool at(Token::Kind kind) const { return peek().kind == kind; }

  /// Whether the name or symbol `word` comes next, or `ahead` tokens after that.
  bool at(std::string_view word, std::size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) && token.text == word;
  }

  const std::string& take() {
    const Token& token = peek();
    ++next_;
    return token.text;
  }

  bool accept(std::string_view word) {
    if (!at(word)) return false;
    take();
    return true;
  }

  void expect(std::string_view word) {
    if (!accept(word)) fail(std::string("'").append(word) + "'");
  }

  const std::string& expect(Token::Kind kind, const std::string& wanted) {
    if (!at(kind)) fail(wanted);
    return take();
  }

  [[noreturn]] void fail(const std::string& wanted) const {
    throw Fault(line(), "expected " + wanted + ", not " +
                            (at(Token::Kind::end) ? "the end of the template" : "'" + peek().text + "'"));
  }

  /// Runs `parse` one level deeper. Every cycle of calls in the parsers passes through here.
  auto nested(const auto& parse) {
    if (++nesting_ > max_nesting)
      throw Fault(line(), "nested more than " + std::to_string(max_nesting) + " deep");
    auto result = parse();
    --nesting_;
    return result;
  }

private:
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int nesting_ = 0;
};

} // namespace fh::language::jinja
