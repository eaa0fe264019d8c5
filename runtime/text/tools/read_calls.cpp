#include "runtime/text/tools/tool_calls.h"
#include "runtime/text/unicode.h"

#include <nlohmann/json.hpp>

namespace fh::language {
namespace {

constexpr auto absent = std::string_view::npos;

std::string_view stripped(std::string_view text) { return trim_end(trim_start(text, is_space), is_space); }

/// The library takes a zero byte for the end of the text, and would not look at what follows it.
bool is_valid_json(std::string_view text) {
  return text.find('\0') == absent && nlohmann::json::accept(text);
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Gives the text up to `end` and moves past that, or gives nothing if there is no end.
std::optional<std::string_view> take_until(std::string_view& text, std::string_view end) {
  const std::size_t place = text.find(end);
  if (place == absent) return std::nullopt;
  return std::exchange(text, text.substr(place + end.size())).substr(0, place);
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  text = trim_start(text, is_space);
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Splits a valid array into its elements, or an object into its keys and values, as they are written.
/// Arguments are passed on in the model's own spelling, since printing them anew would round long numbers.
std::vector<std::string_view> written_parts(std::string_view json) {
  std::vector<std::string_view> parts;
  std::size_t start = 1;
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    is_in_string ^= c == '"';
    if (is_in_string) continue;
    depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
    if (depth == 0 || (depth == 1 && (c == ',' || c == ':'))) {
      parts.push_back(stripped(json.substr(start, i - start)));
      start = i + 1;
    }
  }
  return parts;
}

/// Gives the text of a JSON string, or an empty text for any other value.
std::string string_in(std::string_view json) {
  return json.starts_with('"') ? nlohmann::json::parse(json).get<std::string>() : "";
}

ToolCall call_in_json(std::string_view object) {
  ToolCall call{.arguments = "{}"};
  if (!object.starts_with('{')) return call;
  const std::vector<std::string_view> parts = written_parts(object);
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    const std::string key = string_in(parts[i]);
    const std::string_view value = parts[i + 1];
    if (key == "name") call.name = string_in(value);
    // Some models write the arguments as a string, as OpenAI's API does.
    if (key == "arguments" || key == "parameters")
      call.arguments = value.starts_with('"') ? string_in(value) : value;
  }
  return call;
}

std::string value_in_tags(std::string_view text, bool is_string) {
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  if (is_string) return json_string(text);
  if (text == "True" || text == "False") return text == "True" ? "true" : "false";
  if (text == "None") return "null";
  return is_valid_json(text) ? std::string(text) : json_string(text);
}

/// Reads Qwen 3.5's form, `f><parameter=a>x</parameter></function>`, which follows "<function=".
ToolCall call_in_tags(std::string_view text, std::span<const Tool> tools) {
  const auto tool = std::ranges::find(tools, take_until(text, ">").value_or(""), &Tool::name);
  if (tool == tools.end()) return {};
  std::string members;
  while (take_prefix(text, "<parameter=")) {
    const std::optional<std::string_view> key = take_until(text, ">");
    const std::optional<std::string_view> value = take_until(text, "</parameter>");
    if (!key || !value) return {};
    members += (members.empty() ? "" : ", ") + json_string(*key) + ": " +
               value_in_tags(*value, tool->string_parameters.contains(*key));
  }
  return stripped(text) == "</function>" ? ToolCall{tool->name, "{" + members + "}"} : ToolCall();
}

/// Reads Gemma 4's form, `f{a:<|"|>x<|"|>}`. It is JSON, except that `quote` stands around its strings, and
/// that its keys have no quotes.
ToolCall call_with_marked_strings(std::string_view text, std::string_view quote) {
  ToolCall call{std::string(text.substr(0, text.find('{')))};
  text.remove_prefix(call.name.size());
  while (!text.empty()) {
    if (take_prefix(text, quote)) {
      const std::optional<std::string_view> string = take_until(text, quote);
      if (!string) return {};
      call.arguments += json_string(*string);
      continue;
    }
    const std::size_t end = std::min(text.find_first_of("{}[],:"), text.size());
    const std::string_view word = stripped(text.substr(0, end));
    const std::string_view mark = text.substr(end, 1);
    call.arguments +=
        (mark == ":" && !word.empty() ? json_string(word) : std::string(word)) + std::string(mark);
    text.remove_prefix(end + mark.size());
  }
  return call;
}

} // namespace

std::vector<ToolCall> read_calls(std::string_view body, const ReplyForm& form, std::span<const Tool> tools) {
  body = stripped(body);
  std::vector<ToolCall> calls;
  if (take_prefix(body, "<function="))
    calls = {call_in_tags(body, tools)};
  else if (!form.string_quote.empty() && take_prefix(body, "call:"))
    calls = {call_with_marked_strings(body, form.string_quote)};
  else if (is_valid_json(body))
    for (const std::string_view one : body.starts_with('[') ? written_parts(body) : std::vector{body})
      calls.push_back(call_in_json(one));

  const auto is_valid = [&](const ToolCall& call) {
    return std::ranges::count(tools, call.name, &Tool::name) > 0 && call.arguments.starts_with('{') &&
           is_valid_json(call.arguments);
  };
  return std::ranges::all_of(calls, is_valid) ? calls : std::vector<ToolCall>();
}

} // namespace fh::language
