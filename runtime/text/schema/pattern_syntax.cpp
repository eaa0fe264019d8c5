#include "runtime/text/schema/pattern_syntax.h"

#include "runtime/support/excerpt.h"
#include "runtime/text/schema/digits.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <cctype>
#include <utf8proc.h>
#include <utility>

namespace fh::language::schema {
namespace {

CharacterSet merged(CharacterSet ranges) {
  std::ranges::sort(ranges, {}, &CharacterRange::first);
  CharacterSet set;
  for (const CharacterRange range : ranges)
    if (!set.empty() && range.first <= set.back().last + 1)
      set.back().last = std::max(set.back().last, range.last);
    else
      set.push_back(range);
  return set;
}

/// The result never holds a surrogate.
CharacterSet complement(CharacterSet ranges) {
  const char32_t end = all_characters[1].last + 1;
  ranges.insert(ranges.end(), {{all_characters[0].last + 1, all_characters[1].first - 1}, {end, end}});
  CharacterSet rest;
  char32_t next = 0;
  for (const CharacterRange range : merged(std::move(ranges))) {
    if (range.first > next) rest.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  return rest;
}

CharacterSet single(char32_t code) { return {{code, code}}; }

/// Takes a general category's short name, such as L or Lu.
CharacterSet in_category(std::string_view name) {
  CharacterSet set;
  for (const CharacterRange range : all_characters)
    for (char32_t code = range.first; code <= range.last; ++code) {
      if (!std::string_view(utf8proc_category_string(static_cast<utf8proc_int32_t>(code))).starts_with(name))
        continue;
      if (!set.empty() && set.back().last + 1 == code)
        set.back().last = code;
      else
        set.push_back({code, code});
    }
  return set;
}

class PatternParser {
public:
  PatternParser(std::string_view pattern, Budget& budget) : rest_(pattern), budget_(budget) {}

  Expression whole() {
    Expression expression = alternatives(0);
    if (!rest_.empty()) throw Error("a ) has no (");
    return expression;
  }

private:
  using enum Expression::Form;

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take_character() {
    if (rest_.empty()) throw Error("it ends too early");
    const Character next = first_character(rest_);
    rest_.remove_prefix(next.length);
    return next.code;
  }

  std::string_view take_until(char closer) {
    const std::string_view text = rest_.substr(0, rest_.find(closer));
    if (text.size() == rest_.size()) throw Error(std::string("a ") + closer + " is missing");
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  Expression alternatives(int depth) {
    constexpr int max_depth = 64;
    if (depth > max_depth)
      throw Error("its groups are nested more than " + std::to_string(max_depth) + " deep");
    Expression options{.form = choice};
    do {
      Expression parts{.form = sequence};
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
        parts.parts.push_back(repeated(atom(depth)));
      options.parts.push_back(std::move(parts));
    } while (take("|"));
    return options;
  }

  Expression repeated(Expression part) {
    Expression loop{.form = repeat};
    if (take("+")) {
      loop.least = 1;
    } else if (take("?")) {
      loop.most = 1;
    } else if (take("{")) {
      const std::string_view counts = take_until('}');
      const std::size_t comma = counts.find(',');
      const std::optional<std::size_t> least = number_in(counts.substr(0, comma));
      loop.most = comma == std::string_view::npos ? least : number_in(counts.substr(comma + 1));
      if (!least || (loop.most ? *loop.most < *least : comma + 1 != counts.size()))
        throw Error(io::excerpt("{" + std::string(counts) + "}") + " is no count");
      loop.least = *least;
    } else if (!take("*")) {
      return part;
    }
    // A lazy repeat matches the same strings.
    take("?");
    loop.parts.push_back(std::move(part));
    return loop;
  }

  Expression atom(int depth) {
    budget_.keep();
    if (take("^")) return {.form = start};
    if (take("$")) return {.form = end};
    if (take("(")) return group(depth);
    if (std::string_view("*+?{").find(rest_[0]) != std::string_view::npos)
      throw Error(std::string("a ") + rest_[0] + " has nothing to repeat");
    if (take(".")) return {character, complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
    // The second complement drops any surrogates.
    return {character, take("[") ? bracket() : complement(complement(element(false)))};
  }

  Expression group(int depth) {
    if (take("?=") || take("?!") || take("?<=") || take("?<!")) throw Error("lookaround is not supported");
    if (take("?<") || take("?P<"))
      take_until('>');
    else if (!take("?:") && take("?"))
      throw Error("flags in a group are not supported");
    Expression inner = alternatives(depth + 1);
    if (!take(")")) throw Error("a ) is missing");
    return inner;
  }

  CharacterSet bracket() {
    const bool is_negated = take("^");
    const auto is_single = [](const CharacterSet& set) {
      return set.size() == 1 && set[0].first == set[0].last;
    };
    CharacterSet ranges;
    while (!take("]")) {
      CharacterSet part = element(true);
      if (is_single(part) && !rest_.starts_with("-]") && take("-")) {
        const CharacterSet last = element(true);
        if (!is_single(last) || last[0].last < part[0].first) throw Error("a range in [] is out of order");
        part[0].last = last[0].last;
      }
      budget_.spend(part.size());
      ranges.insert(ranges.end(), part.begin(), part.end());
    }
    return is_negated ? complement(ranges) : complement(complement(ranges));
  }

  /// Reads one character, or an escape that stands for several.
  CharacterSet element(bool in_bracket) {
    if (!take("\\")) return single(take_character());
    const char32_t letter = take_character();
    switch (letter) {
    case 'd':
    case 's':
    case 'w':
    case 'p': return named_set(letter);
    case 'D':
    case 'S':
    case 'W':
    case 'P': return complement(named_set(letter + ('a' - 'A')));
    case 'f': return single('\f');
    case 'n': return single('\n');
    case 'r': return single('\r');
    case 't': return single('\t');
    case 'v': return single('\v');
    case 'x': return single(hexadecimal(2));
    case 'u': return single(unicode_escape());
    default: break;
    }
    if (letter == 'b' && in_bracket) return single('\b');
    if (letter < 0x80 && std::isalnum(static_cast<int>(letter)) != 0)
      throw Error(std::string("\\") + static_cast<char>(letter) + " is not supported");
    return single(letter);
  }

  CharacterSet named_set(char32_t letter) {
    if (letter == 'd') return {{'0', '9'}};
    if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (letter == 's')
      return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
              {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    const std::string_view name = take("{") ? take_until('}') : "";
    budget_.spend(all_characters[1].last / 2);
    CharacterSet set = name.empty() ? CharacterSet() : in_category(name);
    if (set.empty()) throw Error(R"(\p takes a general category's short name, as in \p{L} or \p{Lu})");
    return set;
  }

  static char32_t code_in(std::string_view digits) {
    const std::optional<std::size_t> code = number_in(digits, 16);
    if (!code || *code > all_characters[1].last) throw Error(io::excerpt(digits) + " is no character's code");
    return *code;
  }

  char32_t hexadecimal(std::size_t count) {
    if (rest_.size() < count) throw Error("it ends too early");
    return code_in(std::exchange(rest_, rest_.substr(count)).substr(0, count));
  }

  char32_t unicode_escape() {
    if (take("{")) return code_in(take_until('}'));
    const char32_t high = hexadecimal(4);
    if (high / 0x400 != 0xD800 / 0x400) return high;
    const char32_t low = take("\\u") ? hexadecimal(4) : 0;
    if (low / 0x400 != 0xDC00 / 0x400) throw Error("a surrogate lacks its second half");
    return 0x10000 + (high % 0x400 * 0x400) + (low % 0x400);
  }

  std::string_view rest_;
  Budget& budget_;
};

} // namespace

Expression parse_pattern(std::string_view pattern, Budget& budget) {
  return PatternParser(pattern, budget).whole();
}

} // namespace fh::language::schema
