#include "runtime/text/jinja/formatting.h"

#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/operators.h"
#include "runtime/text/jinja/printing.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>

namespace fh::language::jinja {
namespace {

const MarkedText& pattern_text(const Value& pattern) {
  if (pattern.is_html()) unsupported("formatting with a string that is marked as safe");
  return pattern.text();
}

/// `next` counts the fields that have no name.
const Value& field_value(std::string_view name, const Arguments& arguments, std::size_t& next) {
  if (name.find_first_of(":!.[{") != std::string_view::npos)
    unsupported("the field '{" + std::string(name.substr(0, 100)) + "}'");
  std::size_t index = name.empty() ? next++ : 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
  const bool is_positional = name.empty() || (error == std::errc() && end == name.data() + name.size());
  if (is_positional && index < arguments.positional.size()) return arguments.positional[index];
  if (const Value* value = arguments.find(name)) return *value;
  throw Error("'format' has no argument for the field '{" + std::string(name.substr(0, 100)) + "}'");
}

/// `options` are what stands between the percent sign and the conversion, such as "05" or ".2".
std::string formatted_number(const std::string& options, char conversion, const Value& value) {
  // C's printf must never see a conversion other than the one that its argument is for.
  const std::size_t width = std::min(options.find_first_not_of("+- 0"), options.size());
  const bool is_valid = options.size() <= 6 && std::ranges::count(options, '.') <= 1 &&
                        options.find_first_not_of(".0123456789", width) == std::string::npos;
  std::array<char, 512> buffer{};
  int length = -1;
  if (is_valid && conversion == 'd')
    length = std::snprintf(buffer.data(), buffer.size(), ("%" + options + "lld").c_str(),
                           static_cast<long long>(truncated(value)));
  else if (is_valid && conversion == 'f')
    length = std::snprintf(buffer.data(), buffer.size(), ("%" + options + "f").c_str(), value.number());
  if (length < 0 || length >= std::ssize(buffer))
    unsupported("the format '%" + options.substr(0, 100) + (conversion > ' ' ? std::string{conversion} : "") +
                "'");
  return buffer.data();
}

} // namespace

MarkedText format_fields(const Value& pattern, const Arguments& arguments, Budget& budget) {
  const MarkedText& marked = pattern_text(pattern);
  const std::string_view text = marked.str();
  TextBuilder result(budget);
  std::size_t done = 0, next = 0;
  for (std::size_t at = 0; (at = text.find_first_of("{}", done)) != std::string_view::npos;) {
    budget.spend(1 + arguments.named.size());
    const bool is_doubled = at + 1 < text.size() && text[at + 1] == text[at];
    const std::size_t end = is_doubled ? at + 1 : text.find('}', at);
    if (end == at || end == std::string_view::npos) throw Error("a brace in the format has no partner");
    result.add(marked.slice(done, is_doubled ? end : at));
    if (!is_doubled)
      result.add(printed(field_value(text.substr(at + 1, end - at - 1), arguments, next), budget).text());
    done = end + 1;
  }
  return result.add(marked.slice(done, text.size())).take();
}

MarkedText format_percents(const Value& pattern, const List& values, Budget& budget) {
  const MarkedText& marked = pattern_text(pattern);
  const std::string& text = marked.str();
  TextBuilder result(budget);
  std::size_t done = 0, next = 0;
  for (std::size_t at = 0; (at = text.find('%', done)) != std::string::npos;) {
    budget.spend(4);
    const std::size_t end = std::min(text.find_first_not_of("+- .0123456789", at + 1), text.size());
    const std::string options = text.substr(at + 1, end - at - 1);
    result.add(marked.slice(done, at));
    done = end + 1;
    if (options.empty() && text[end] == '%') {
      result.add(marked.slice(end, end + 1));
      continue;
    }
    if (next == values.size()) throw Error("the format needs more than " + std::to_string(next) + " values");
    const Value& value = values[next++];
    if (options.empty() && text[end] == 's')
      result.add(printed(value, budget).text());
    else
      result.add(formatted_number(options, text[end], value), marked.touches_plain(at, done));
  }
  if (next < values.size()) throw Error("the format does not use all its values");
  return result.add(marked.slice(done, text.size())).take();
}

} // namespace fh::language::jinja
