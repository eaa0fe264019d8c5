// Cuts PTX into tokens, one ahead of the parser.
#pragma once

#include "tests/ptxsim/syntax/tree.h"

namespace ptxsim {

/// A token is a directive (`.reg`), a word with its dots (`ld.global.f32`, `%tid.x`), a number, a string or
/// one other character. At the end it is empty.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest_(text) { take(); }

  std::string_view peek() const { return token_; }
  int line() const { return line_; }
  bool at_directive() const { return token_.starts_with('.'); }
  bool at_name() const;

  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  std::string_view name();
  /// Reads an integer or a floating-point literal, with its sign.
  Operand number();
  int64_t integer();
  void skip_line();

  [[noreturn]] void expected(std::string_view what) const;

private:
  void skip_blanks();
  size_t token_length() const;

  std::string_view rest_, token_;
  int line_ = 1;
};

} // namespace ptxsim
