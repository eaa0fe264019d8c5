// The syntax tree of a template.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fh::language::jinja {

struct Expression {
  enum class Kind : std::uint8_t {
    string,      // `text`
    number,      // spelled `text`
    name,        // the variable or constant `text`
    list,        // the elements
    attribute,   // object; `text` is the attribute
    item,        // object, index
    slice,       // object, start, stop, step
    call,        // callee, arguments...
    filter,      // subject, arguments...; `text` is the filter
    test,        // subject, arguments...; `text` is the test
    unary,       // operand; `text` is the operator
    binary,      // left, right; `text` is the operator
    comparison,  // as binary
    conditional, // value, condition, and perhaps the other value
    unsupported, // `text` names it
  };

  Kind kind;
  int line;
  std::string text;
  std::vector<Expression> operands;
  int height = 1;
};

struct Statement {
  enum class Kind : std::uint8_t {
    text,        // `text`
    output,      // one expression
    assignment,  // one expression, for the variable `text`
    choice,      // a block for each condition, and perhaps one for `else`
    loop,        // the variable `text` runs through one expression, over one block
    unsupported, // `text` names it
  };

  Kind kind;
  int line;
  std::string text;
  std::vector<Expression> expressions;
  std::vector<std::vector<Statement>> blocks;
};

using Block = std::vector<Statement>;

struct Template {
  std::string name;
  Block body;
};

} // namespace fh::language::jinja
