#include "runtime/text/jinja/printing.h"

#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/operators.h"
#include "runtime/text/jinja/string_operations.h"

#include <array>
#include <charconv>
#include <cmath>

namespace fh::language::jinja {
namespace {

/// The shortest digits that read back as the number, with an exponent only where Python has one.
std::string float_text(double number) {
  const bool is_fixed = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  if (std::isnan(number)) return "nan";
  std::array<char, 32> buffer{};
  std::string text(buffer.data(),
                   std::to_chars(buffer.data(), buffer.data() + buffer.size(), number,
                                 is_fixed ? std::chars_format::fixed : std::chars_format::scientific)
                       .ptr);
  return is_fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string scalar_text(const Value& value) {
  if (value.is<None>()) return "None";
  if (value.is<bool>()) return value.truthy() ? "True" : "False";
  if (value.is<Integer>()) return std::to_string(value.integer());
  if (value.is<double>()) return float_text(value.number());
  unsupported("printing " + value.description());
}

std::string hex_escape(char letter, char32_t code, int digits) {
  std::string text{'\\', letter};
  for (int shift = 4 * (digits - 1); shift >= 0; shift -= 4) text += "0123456789abcdef"[(code >> shift) & 15];
  return text;
}

std::string python_escape(char32_t code, std::string_view bytes, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', bytes[0]};
  if (is_printable(code)) return std::string(bytes);
  if (const std::size_t at = std::u32string_view(U"\t\n\r").find(code); at != std::string_view::npos)
    return {'\\', "tnr"[at]};
  if (code < 0x100) return hex_escape('x', code, 2);
  return code < 0x10000 ? hex_escape('u', code, 4) : hex_escape('U', code, 8);
}

std::string json_escape(char32_t code, std::string_view bytes, bool is_ascii) {
  if (const std::size_t at = std::u32string_view(U"\"\\\b\f\n\r\t").find(code); at != std::string_view::npos)
    return {'\\', "\"\\bfnrt"[at]};
  if (code >= ' ' && (code <= '~' || !is_ascii)) return std::string(bytes);
  if (code < 0x10000) return hex_escape('u', code, 4);
  return hex_escape('u', 0xD800 + ((code - 0x10000) >> 10), 4) + hex_escape('u', 0xDC00 + (code & 0x3FF), 4);
}

/// Writes Python's `repr` of a value.
class ReprWriter {
public:
  explicit ReprWriter(Budget& budget) : budget_(budget), text_(budget) {}

  MarkedText run(const Value& value) && {
    write(value);
    return text_.take();
  }

private:
  void put(std::string_view part) { text_.add(part, true); }

  void write(const Value& value) {
    budget_.spend(1);
    if (value.is<MarkedText>())
      write_string(value.text());
    else if (value.is(Form::list) || value.is(Form::tuple))
      write_sequence(value.get<Sequence>()->elements, value.is(Form::tuple));
    else if (value.is<Dictionary>())
      write_dictionary(value.dictionary());
    else
      put(value.is<Undefined>() ? "Undefined" : scalar_text(value));
  }

  void write_string(const MarkedText& string) {
    const auto has = [&](char quote) { return string.str().find(quote) != std::string::npos; };
    const char quote = has('\'') && !has('"') ? '"' : '\'';
    put({&quote, 1});
    text_.add(respell(
        string, [&](char32_t code, std::string_view bytes) { return python_escape(code, bytes, quote); },
        budget_));
    put({&quote, 1});
  }

  void write_sequence(const List& elements, bool is_tuple) {
    put(is_tuple ? "(" : "[");
    for (const Value& element : elements) {
      if (&element != elements.data()) put(", ");
      write(element);
    }
    if (is_tuple && elements.size() == 1) put(",");
    put(is_tuple ? ")" : "]");
  }

  void write_dictionary(const Dictionary& dictionary) {
    put("{");
    for (const Dictionary::Entry& entry : dictionary.entries()) {
      if (&entry != dictionary.entries().data()) put(", ");
      write(entry.first);
      put(": ");
      write(entry.second);
    }
    put("}");
  }

  Budget& budget_;
  TextBuilder text_;
};

std::string json_scalar(const Value& value) {
  if (value.is<None>()) return "null";
  if (value.is<bool>()) return value.truthy() ? "true" : "false";
  if (!value.is_number()) throw Error("cannot write " + value.description() + " as JSON");
  if (std::isnan(value.number())) return "NaN";
  if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
  return scalar_text(value);
}

class JsonWriter {
public:
  JsonWriter(const JsonStyle& style, Budget& budget) : style_(style), budget_(budget), text_(budget) {}

  MarkedText run(const Value& value) && {
    write(value);
    return text_.take();
  }

private:
  void put(std::string_view part) { text_.add(part, true); }

  void write(const Value& value) {
    budget_.spend(1);
    if (value.is<MarkedText>())
      write_string(value.text());
    else if (value.is(Form::list) || value.is(Form::tuple))
      write_members("[]", value.get<Sequence>()->elements, [&](const Value& element) { write(element); });
    else if (value.is<Dictionary>())
      write_object(value.dictionary());
    else
      put(json_scalar(value));
  }

  void write_string(const MarkedText& string) {
    put("\"");
    text_.add(respell(
        string,
        [&](char32_t code, std::string_view bytes) { return json_escape(code, bytes, style_.is_ascii); },
        budget_));
    put("\"");
  }

  void write_object(const Dictionary& object) {
    std::vector<Dictionary::Entry> entries = object.entries();
    if (style_.sorts_keys) entries = sorted_by_key(entries, false, budget_);
    write_members("{}", entries, [&](const Dictionary::Entry& entry) {
      write_string(entry.first.is<MarkedText>() ? entry.first.text()
                                                : MarkedText::plain(json_scalar(entry.first)));
      put(style_.after_key);
      write(entry.second);
    });
  }

  void write_members(std::string_view brackets, const auto& members, const auto& write_member) {
    put(brackets.substr(0, 1));
    ++level_;
    for (const auto& member : members) {
      if (&member != members.data()) put(style_.after_item);
      break_line();
      write_member(member);
    }
    --level_;
    if (!members.empty()) break_line();
    put(brackets.substr(1));
  }

  void break_line() {
    if (!style_.indent) return;
    put("\n");
    for (int i = 0; i < level_; ++i) put(*style_.indent);
  }

  const JsonStyle& style_;
  Budget& budget_;
  TextBuilder text_;
  int level_ = 0;
};

} // namespace

Value printed(const Value& value, Budget& budget) {
  if (value.is<MarkedText>()) return value;
  if (value.is<Undefined>()) return MarkedText();
  if (value.is<Sequence>() || value.is<Dictionary>()) return ReprWriter(budget).run(value);
  // A number by itself is markup, because templates count with control tokens, as in
  // '<|image_' ~ loop.index ~ '|>'.
  return MarkedText::markup(scalar_text(value));
}

MarkedText to_json(const Value& value, const JsonStyle& style, Budget& budget) {
  return JsonWriter(style, budget).run(value);
}

} // namespace fh::language::jinja
