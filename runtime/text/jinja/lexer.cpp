#include "runtime/text/jinja/lexer.h"

#include "runtime/text/jinja/fault.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace fh::language::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
}
bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

class Lexer {
public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      read_text();
      if (accept("{#"))
        skip_comment();
      else if (at_tag("raw"))
        read_raw();
      else if (accept("{%"))
        read_tag(Token::Kind::statement_begin, "%}");
      else if (accept("{{"))
        read_tag(Token::Kind::output_begin, "}}");
    }
    emit(Token::Kind::end, "");
    return std::move(tokens_);
  }

private:
  char peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }
  void emit(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  bool accept(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    take(text.size());
    return true;
  }

  void skip_spaces() { take(rest_.size() - trim_start(rest_, is_python_space).size()); }

  /// The length of the tag at this offset, if it holds just that word, and otherwise 0.
  std::size_t tag_length(std::size_t offset, std::string_view word) const {
    std::string_view rest = rest_.substr(offset);
    const auto skip = [&](std::string_view text) {
      const bool is_there = rest.starts_with(text);
      if (is_there) rest.remove_prefix(text.size());
      return is_there;
    };
    if (!skip("{%")) return 0;
    if (!skip("-")) skip("+");
    rest = trim_start(rest, is_python_space);
    if (!skip(word)) return 0;
    rest = trim_start(rest, is_python_space);
    return skip("%}") || skip("-%}") || skip("+%}") ? rest_.size() - offset - rest.size() : 0;
  }

  bool at_tag(std::string_view word) const { return tag_length(0, word) > 0; }

  void read_raw() {
    const int first_line = line_;
    if (take(tag_length(0, "raw")).ends_with("-%}")) skip_spaces();
    std::size_t length = 0;
    while (length < rest_.size() && tag_length(length, "endraw") == 0) ++length;
    if (length == rest_.size()) throw Fault(first_line, "'raw' is never closed");
    emit_text(length);
    const std::string_view closer = take(tag_length(0, "endraw"));
    trim_after_tag(closer[closer.size() - 3], true);
  }

  void read_text() {
    std::size_t length = 0;
    while (length < rest_.size() && (peek(length) != '{' || !is_among(peek(length + 1), "{%#"))) ++length;
    emit_text(length);
  }

  /// Emits the text up to a tag, without the white space that the tag removes.
  void emit_text(std::size_t length) {
    std::string_view text = rest_.substr(0, length);
    const char control = peek(length + 2);
    if (control == '-') {
      text = trim_end(text, is_python_space);
    } else if (control != '+' && is_among(peek(length + 1), "%#")) { // lstrip_blocks
      const std::size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || at_line_start_) && trim_start(text.substr(last_line), is_python_space).empty())
        text = text.substr(0, last_line);
    }
    if (!text.empty()) emit(Token::Kind::text, text);
    take(length);
  }

  /// `control` is the character before the closing delimiter.
  void trim_after_tag(char control, bool is_block) {
    if (control == '-')
      skip_spaces();
    else if (is_block && control != '+') // trim_blocks
      accept("\n");
  }

  void skip_comment() {
    if (is_among(peek(), "-+")) take(1);
    const std::size_t end = rest_.find("#}");
    if (end == std::string_view::npos) throw Fault(line_, "the comment is never closed");
    const char control = end > 0 ? rest_[end - 1] : ' ';
    take(end + 2);
    trim_after_tag(control, true);
  }

  void read_tag(Token::Kind begin, std::string_view closer) {
    const int first_line = line_;
    const bool is_block = begin == Token::Kind::statement_begin;
    emit(begin, is_block ? "{%" : "{{");
    if (is_among(peek(), "-+")) take(1);
    for (int open_braces = 0;;) {
      skip_spaces();
      if (rest_.empty())
        throw Fault(first_line, "the tag is never closed with '" + std::string(closer) + "'");
      const char first = peek();
      const std::size_t control_length = is_among(first, is_block ? "-+" : "-") ? 1 : 0;
      if (open_braces == 0 && rest_.substr(control_length).starts_with(closer)) {
        emit(Token::Kind::tag_end, closer);
        take(control_length + closer.size());
        trim_after_tag(first, is_block);
        return;
      }
      if (first == '{') ++open_braces;
      if (first == '}' && open_braces > 0) --open_braces;
      read_token();
    }
  }

  /// Whether a decimal point or the sign of an exponent is at this offset. In `rows.0.1` there is no
  /// fraction.
  bool continues_number(std::size_t offset) const {
    if (!is_digit(peek(offset + 1))) return false;
    if (peek(offset) == '.') return tokens_.back().kind != Token::Kind::symbol || tokens_.back().text != ".";
    return is_among(peek(offset), "+-") && is_among(peek(offset - 1), "eE") && peek(1) != 'x';
  }

  void read_token() {
    const char first = peek();
    if (is_among(first, "'\"")) {
      read_string();
    } else if (is_name_part(first)) {
      std::size_t length = 1;
      while (is_name_part(peek(length)) || (is_digit(first) && continues_number(length))) ++length;
      emit(is_digit(first) ? Token::Kind::number : Token::Kind::name, take(length));
    } else if ((is_among(first, "=!<>") && peek(1) == '=') || (is_among(first, "/*") && peek(1) == first)) {
      emit(Token::Kind::symbol, take(2));
    } else if (is_among(first, "+-*/%~[](){}<>=.:|,")) {
      emit(Token::Kind::symbol, take(1));
    } else {
      throw Fault(line_, "unexpected character '" +
                             std::string(rest_.substr(0, first_character(rest_).length)) + "'");
    }
  }

  void read_string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string value;
    while (!accept(quote)) {
      if (rest_.empty()) throw Fault(first_line, "the string is never closed");
      if (accept("\\"))
        read_escape(value);
      else
        value += take(1);
    }
    tokens_.push_back({Token::Kind::string, std::move(value), first_line});
  }

  // Python's escapes. As there, an unknown one keeps its backslash.
  void read_escape(std::string& value) {
    constexpr std::string_view letters = "abfnrtv\\'\"";
    constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
    if (const std::size_t index = letters.find(peek()); index != std::string_view::npos) {
      take(1);
      value += meanings[index];
    } else if (is_among(peek(), "xuU")) {
      const std::size_t digits = std::size_t{2} << std::string_view("xuU").find(take(1)[0]);
      append_utf8(value, read_code(digits, 16));
    } else if (is_among(peek(), "01234567")) {
      append_utf8(value, read_code(std::min<std::size_t>(3, rest_.find_first_not_of("01234567")), 8));
    } else if (peek() == 'N') {
      throw Fault(line_, R"(the escape '\N' is not supported)");
    } else if (!accept("\n")) {
      value += '\\';
    }
  }

  char32_t read_code(std::size_t length, int base) {
    const std::string_view digits = take(length);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    if (std::cmp_not_equal(end - digits.data(), length) || code > 0x10FFFF ||
        (code >= 0xD800 && code <= 0xDFFF))
      throw Fault(line_, "an escape in the string names no character");
    return code;
  }

  std::string_view rest_;
  std::vector<Token> tokens_;
  int line_ = 1;
  bool at_line_start_ = true;
};

} // namespace

std::vector<Token> lex(std::string_view source) {
  // Jinja reads every line end as "\n", and drops the last.
  std::string text = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

} // namespace fh::language::jinja
