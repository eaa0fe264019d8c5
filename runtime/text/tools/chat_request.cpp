#include "runtime/text/tools/chat_request.h"

#include "runtime/text/jinja/json_value.h"
#include "runtime/text/unicode.h"

#include <algorithm>

namespace fh::language {
namespace {

using jinja::Dictionary;

constexpr std::string_view tool_instructions =
    "You can call the functions that follow. To call one, write\n"
    "<tool_call>\n{\"name\": NAME, \"arguments\": {...}}\n</tool_call>\n"
    "and its result will come back in <tool_response> tags.\n";

void set_member(Dictionary& object, std::string_view key, const jinja::Value& value) {
  object.set(MarkedText::plain(key), value);
}

MarkedText read_content(const Field& content) {
  if (!content.is_array()) return MarkedText::plain(content.string_or(""));
  std::string text;
  for (const Field& part : content.elements()) {
    const std::string type = part["type"].string();
    if (type != "text" && type != "refusal")
      part["type"].fail("is not supported; this model reads only text");
    text += (text.empty() ? "" : "\n") + part[type].string();
  }
  return MarkedText::plain(text);
}

/// The API has a call's arguments as a JSON string, and templates want the object.
Field read_arguments(const Field& arguments) {
  if (arguments.is_object()) return arguments;
  try {
    return Field::parse(arguments.string().empty() ? "{}" : arguments.string(), "the arguments");
  } catch (const std::runtime_error&) {
    arguments.fail("must be a string that holds a JSON object");
  }
}

jinja::List calls_as_objects(const std::vector<Field>& calls) {
  jinja::List objects;
  for (const Field& call : calls) {
    Dictionary function;
    set_member(function, "name", MarkedText::plain(call["function"]["name"].string()));
    set_member(function, "arguments", read_arguments(call["function"]["arguments"]).value());
    Dictionary object = call.value().dictionary();
    set_member(object, "function", std::move(function));
    objects.emplace_back(std::move(object));
  }
  return objects;
}

MarkedText calls_as_text(const std::vector<Field>& calls, const ReplyForm& form) {
  MarkedText text;
  for (const Field& call : calls) {
    const bool is_first = &call == calls.data();
    const Field function = call["function"];
    function["name"].string(); // This throws unless the name is a string.
    const std::string object = "{\"name\": " + function["name"].json() + ", \"" +
                               std::string(form.arguments_key) +
                               "\": " + read_arguments(function["arguments"]).json() + "}";
    if (is_first || !form.lists_calls) text.append(form.call_open, false);
    text.append(form.lists_calls ? (is_first ? "[" : ", ") + object : "\n" + object + "\n", true);
    text.append(form.call_close, false);
  }
  if (form.lists_calls) text.append("]", true);
  return text;
}

class Renderer {
public:
  Renderer(std::string_view source, const ReplyForm& form) : source_(source), form_(form) {}

  bool knows(std::string_view word) const { return source_.find(word) != std::string_view::npos; }

  void add(const Field& message) {
    std::string role = message["role"].string();
    constexpr std::array<std::string_view, 5> roles{"system", "developer", "user", "assistant", "tool"};
    if (std::ranges::count(roles, role) == 0)
      message["role"].fail("must be 'system', 'developer', 'user', 'assistant' or 'tool'");
    // Only the assistant's content may be null, and `string` throws the error for a missing field.
    if (role != "assistant" && message["content"].is_null()) message["content"].string();
    Turn turn{role == "developer" && !knows("developer") ? "system" : role, read_content(message["content"]),
              message.value().dictionary()};

    const std::vector<Field> calls = message["tool_calls"].elements();
    const bool passes_calls = !calls.empty() && knows("tool_calls");
    set_member(turn.fields, "tool_calls", passes_calls ? calls_as_objects(calls) : jinja::Value());
    if (!calls.empty() && !passes_calls) turn.content += calls_as_text(calls, form_);
    if (role == "tool" && !knows("tools")) return add_result(turn.content);
    turns_.push_back(std::move(turn));
  }

  void describe_tools(const Field& tools) {
    MarkedText text = MarkedText::plain(tool_instructions);
    for (const Field& tool : tools.elements()) text.append(tool["function"].json() + "\n", true);
    text.append("\n", true);
    turns_.front().content = text += turns_.front().content;
  }

  std::vector<Message> messages() {
    std::vector<Message> all;
    for (Turn& turn : turns_) {
      set_member(turn.fields, "role", MarkedText::plain(turn.role));
      set_member(turn.fields, "content", turn.content);
      all.emplace_back(jinja::Value(turn.fields));
    }
    return all;
  }

private:
  struct Turn {
    std::string role;
    MarkedText content;
    Dictionary fields;
  };

  /// Results go into one turn of the user, since many templates demand that the roles alternate.
  void add_result(const MarkedText& result) {
    if (turns_.empty() || turns_.back().role != "user") turns_.push_back({"user", {}, {}});
    turns_.back().content.append("<tool_response>\n" + result.str() + "\n</tool_response>\n", true);
  }

  std::string_view source_;
  const ReplyForm& form_;
  std::vector<Turn> turns_;
};

} // namespace

ChatOptions read_chat_options(const Field& body) {
  ChatOptions options;
  if (!body["tools"].elements().empty()) options.tools = body["tools"].value();
  if (const Field effort = body["reasoning_effort"]; !effort.is_null()) {
    options.variables["reasoning_effort"] = MarkedText::plain(effort.string());
    // Granite's templates use the second name.
    options.variables["enable_thinking"] = options.variables["thinking"] = effort.string() != "none";
  }
  for (const auto& [name, variable] : body["chat_template_kwargs"].members())
    options.variables[name] = variable.value();
  return options;
}

ChatPrompt render_chat(const Field& body, std::span<const Field> messages, const ChatOptions& options,
                       const Codec& codec) {
  const std::string& source = codec.template_for(options);
  ChatPrompt prompt{.form = ReplyForm::of_template(source), .opens_reasoning = false};

  Renderer renderer(source, prompt.form);
  if (messages.empty()) body["messages"].fail("must have at least one message", "missing_required_parameter");
  for (const Field& message : messages) renderer.add(message);
  if (options.tools.truthy() && !renderer.knows("tools")) renderer.describe_tools(body["tools"]);
  prompt.tokens = codec.encode_conversation(renderer.messages(), options);

  const std::string end =
      codec.tokenizer().decode(std::span(prompt.tokens).last(std::min<size_t>(prompt.tokens.size(), 32)));
  prompt.opens_reasoning = trim_end(end, is_space).ends_with(prompt.form.reasoning_open) &&
                           renderer.knows(prompt.form.reasoning_open);
  return prompt;
}

} // namespace fh::language
