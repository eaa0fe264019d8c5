#include "runtime/support/json.h"

#include "runtime/support/text_file.h"

#include <limits>
#include <nlohmann/json.hpp>

namespace fh::io {
namespace {

using nlohmann::json;

constexpr std::array<std::pair<std::string_view, double>, 3> non_finite{{
    {"Infinity", std::numeric_limits<double>::infinity()},
    {"-Infinity", -std::numeric_limits<double>::infinity()},
    {"NaN", std::numeric_limits<double>::quiet_NaN()},
}};
constexpr std::string_view tag_open = R"({"__float__":")";
constexpr std::string_view tag_close = R"("})";

/// The index just past the string that opens at `at`.
size_t string_end(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at)
    if (text[at] == '\\') ++at;
  return std::min(at + 1, text.size());
}

void untag_numbers(json& value) {
  if (value.is_object() && value.size() == 1 && value.begin().key() == "__float__" &&
      value.front().is_string())
    for (const auto& [word, number] : non_finite)
      if (value.front().get_ref<const std::string&>() == word) {
        value = number;
        return;
      }
  if (value.is_structured())
    for (json& element : value) untag_numbers(element);
}

/// The library's message without its error code and position, and short enough to read.
std::string reason_of(const json::exception& error) {
  constexpr size_t max_length = 200;
  std::string_view reason = error.what();
  const size_t dash = reason.find(" - ");
  reason.remove_prefix(dash != std::string_view::npos ? dash + 3 : reason.find(' ') + 1);
  return std::string(reason.substr(0, max_length)) + (reason.size() > max_length ? "..." : "");
}

class Parser {
public:
  Parser(std::string_view bytes, std::string_view name) : name_(name), text_(decode_text(bytes, name)) {}

  json parse() {
    const std::string standard = standard_text();
    try {
      json value = json::parse(standard);
      if (standard.find("__float__") != std::string::npos) untag_numbers(value);
      return value;
    } catch (const json::parse_error& error) {
      fail(original_offset(error.byte - 1), reason_of(error));
    } catch (const json::exception& error) {
      throw std::runtime_error(name_ + ": " + reason_of(error));
    }
  }

private:
  /// The text with its bare non-finite numbers tagged. Checks the nesting on the way.
  std::string standard_text() {
    const std::string_view text = text_;
    std::string standard;
    size_t copied = 0;
    int depth = 0;
    for (size_t at = 0; at < text.size();) {
      const char c = text[at];
      if (c == '"') {
        at = string_end(text, at);
        continue;
      }
      if (c == '\0') fail(at, "unexpected zero byte"); // which the library takes for the end
      if (c == ']' || c == '}') --depth;
      if ((c == '[' || c == '{') && ++depth > max_nesting)
        fail(at, "nested deeper than the limit of " + std::to_string(max_nesting));

      const auto* found = std::ranges::find_if(non_finite, [&](const auto& entry) {
        return c == entry.first[0] && text.substr(at).starts_with(entry.first);
      });
      if (found == non_finite.end()) {
        ++at;
        continue;
      }
      standard.append(text.substr(copied, at - copied));
      tags_.push_back(standard.size());
      standard.append(tag_open).append(found->first).append(tag_close);
      copied = at += found->first.size();
    }
    return standard.append(text.substr(copied));
  }

  size_t original_offset(size_t offset) const {
    const size_t tags_before = std::ranges::lower_bound(tags_, offset) - tags_.begin();
    return offset - tags_before * (tag_open.size() + tag_close.size());
  }

  [[noreturn]] void fail(size_t offset, const std::string& reason) const {
    const std::string_view before = std::string_view(text_).substr(0, offset);
    const size_t line = 1 + std::count(before.begin(), before.end(), '\n');
    const size_t column = before.size() - before.rfind('\n');
    throw std::runtime_error(name_ + ":" + std::to_string(line) + ":" + std::to_string(column) + ": " +
                             reason);
  }

  std::string name_;
  std::string text_;
  std::vector<size_t> tags_; // where each begins in the standard text
};

} // namespace

json parse_json(std::string_view text, std::string_view name) { return Parser(text, name).parse(); }

} // namespace fh::io
