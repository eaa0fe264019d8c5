#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fh::language::jinja {

struct Token {
  enum class Kind : std::uint8_t {
    text,
    output_begin,
    statement_begin,
    tag_end,
    name,
    number,
    string,
    symbol,
    end
  };
  Kind kind;
  std::string text; ///< For a string, this is its value, with the escapes resolved.
  int line;
};

/// The last token is `end`. Comments are gone, and so is the white space that `-`, `trim_blocks` and
/// `lstrip_blocks` remove.
std::vector<Token> lex(std::string_view source);

} // namespace fh::language::jinja
