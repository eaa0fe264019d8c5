#include "runtime/text/chat_template.h"

#include "runtime/text/jinja/evaluator.h"
#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/parser.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <array>
#include <utility>

namespace fh::language {
namespace {

using jinja::Value;

constexpr std::size_t max_source_size = std::size_t{1} << 20;

auto in_template(const std::string& name, const auto& action) {
  try {
    return action();
  } catch (const jinja::Fault& fault) {
    throw Error(name + ", " + fault.what());
  }
}

Value key_named(std::string_view name) { return MarkedText::plain(name); }

// Some templates spell a control token with the role: '<|' + role + '|>'. So the usual roles are markup, but
// no other is, since "end" would do as well as "user" there.
Value role_named(std::string_view role) {
  constexpr std::array<std::string_view, 8> usual{"system", "developer", "user",    "assistant",
                                                  "tool",   "function",  "ipython", "observation"};
  return std::ranges::count(usual, role) != 0 ? MarkedText::markup(role) : MarkedText::plain(role);
}

/// Templates read a message's reasoning under several names.
const Value* reasoning_of(const jinja::Dictionary& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"})
    if (const Value* found = message.find(key_named(name)); found != nullptr && !found->is<jinja::None>())
      return found;
  return nullptr;
}

void require_all_utf8(const Value& value, const std::string& subject) {
  if (value.is<MarkedText>()) require_utf8(value.text().str(), subject);
  if (const auto* sequence = value.get<jinja::Sequence>())
    for (const Value& element : sequence->elements) require_all_utf8(element, subject);
  if (const auto* dictionary = value.get<jinja::Dictionary>())
    for (const auto& [key, member] : dictionary->entries()) {
      require_all_utf8(key, subject);
      require_all_utf8(member, subject);
    }
}

Value to_value(std::span<const Message> messages) {
  jinja::List list;
  for (const Message& message : messages) {
    require_all_utf8(message.object(), "message " + std::to_string(list.size() + 1));
    list.push_back(message.object());
  }
  return list;
}

} // namespace

Message::Message(std::string_view role, std::string_view content)
    : Message(role, MarkedText::plain(content)) {}

Message::Message(std::string_view role, const MarkedText& content) {
  jinja::Dictionary fields;
  fields.set(key_named("role"), role_named(role));
  fields.set(key_named("content"), content);
  object_ = std::move(fields);
}

// As transformers does, this drops the fields that are null, and gives the reasoning its other names.
Message::Message(const Value& object) {
  const Value* role = object.is<jinja::Dictionary>() ? object.dictionary().find(key_named("role")) : nullptr;
  if (role == nullptr || !role->is<MarkedText>())
    throw Error("a message must be an object whose role is a string");
  const Value* reasoning = reasoning_of(object.dictionary());
  jinja::Dictionary fields;
  if (reasoning != nullptr) fields.set(key_named("thinking"), *reasoning);
  for (const auto& [key, value] : object.dictionary().entries())
    if (!value.is<jinja::None>()) fields.set(key, value);
  if (reasoning != nullptr) fields.set(key_named("reasoning_content"), *reasoning);
  fields.set(key_named("role"), role_named(role->text().str()));
  object_ = std::move(fields);
}

ChatTemplate::ChatTemplate(std::string_view source, std::string_view name, NamedTokens named_tokens)
    : named_tokens_(std::move(named_tokens)) {
  jinja::Template parsed{.name = std::string(name)};
  if (source.size() > max_source_size) throw Error(parsed.name + " is larger than 1 MiB");
  require_utf8(source, name);
  parsed.body = in_template(parsed.name, [&] { return jinja::parse(source); });
  template_ = std::make_shared<const jinja::Template>(std::move(parsed));
}

MarkedText ChatTemplate::render(std::span<const Message> messages, const ChatOptions& options) const {
  if (messages.empty()) throw Error("a conversation needs at least one message");
  jinja::Variables variables{{"messages", to_value(messages)},
                             {"add_generation_prompt", options.add_generation_prompt},
                             {"tools", options.tools}};
  require_all_utf8(options.tools, "a tool");
  for (const auto& [name, value] : options.variables) {
    require_all_utf8(value, "the variable '" + name + "'");
    if (!variables.emplace(name, value).second) throw Error("'" + name + "' cannot be set as a variable");
  }
  variables.emplace("documents", jinja::None{});
  for (const auto& [name, spelling] : named_tokens_) variables.emplace(name, MarkedText::markup(spelling));
  const std::time_t now = options.now.value_or(std::time(nullptr));
  return in_template(template_->name,
                     [&] { return jinja::evaluate(template_->body, std::move(variables), now); });
}

} // namespace fh::language
