// The syntax tree of a template.
#pragma once

#include "runtime/text/jinja/value.h"

#include <cstdint>
#include <string>
#include <vector>

namespace fh::language::jinja {

struct Expression {
  enum class Kind : std::uint8_t {
    constant,    // `value`
    name,        // the variable `text`
    list,        // the elements
    tuple,       // the elements
    dictionary,  // each key, and its value after it
    attribute,   // object; `value` is the attribute's name
    item,        // object, index
    slice,       // object, start, stop, step
    call,        // callee, arguments...
    filter,      // subject, arguments...; `text` is the filter
    test,        // subject, arguments...; `text` is the test
    keyword,     // an argument or a macro's parameter with the name `text`, and its value if it has one
    unary,       // operand; `text` is the operator
    binary,      // left, right; `text` is the operator
    comparisons, // the first operand, and a `comparison` for each further one
    comparison,  // the right operand; `text` is the operator
    conditional, // value, condition, and perhaps the other value
    captured,    // the text of the block that the filters around this apply to
    unsupported, // `text` names it
  };

  Kind kind;
  int line;
  std::string text;
  std::vector<Expression> operands;
  Value value;
  int height = 0;
};

/// A target is a name, an attribute of a name, or a tuple of targets.
struct Statement {
  enum class Kind : std::uint8_t {
    text,           // `text`
    output,         // one expression, which may capture a block
    assignment,     // a target and an expression, which may capture a block
    choice,         // a block for each condition, and perhaps one for `else`
    loop,           // a target, a sequence and perhaps a condition; a block, and perhaps one for `else`
    leave_loop,     // `break`
    next_iteration, // `continue`
    macro,          // `text` is its name; a `keyword` for each parameter, and one block
    unsupported,    // `text` names it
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
