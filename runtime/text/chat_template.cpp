#include "runtime/text/chat_template.h"

#include "runtime/text/jinja/evaluator.h"
#include "runtime/text/jinja/fault.h"
#include "runtime/text/jinja/parser.h"
#include "runtime/text/unicode.h"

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

// A role is markup, because some templates spell a control token with it: '<|' + role + '|>'.
Value to_value(std::span<const Message> messages) {
  Value::List list;
  for (const Message& message : messages) {
    require_utf8(message.content, "message " + std::to_string(list.size() + 1));
    list.emplace_back(Value::Dictionary{{"role", MarkedText::markup(message.role)},
                                        {"content", MarkedText::plain(message.content)}});
  }
  return list;
}

} // namespace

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
  Value::Dictionary variables{{"messages", to_value(messages)},
                              {"add_generation_prompt", options.add_generation_prompt},
                              {"tools", Value::None{}},
                              {"documents", Value::None{}}};
  for (const auto& [name, spelling] : named_tokens_) variables.emplace(name, MarkedText::markup(spelling));
  const std::time_t now = options.now.value_or(std::time(nullptr));
  return in_template(template_->name,
                     [&] { return jinja::evaluate(template_->body, std::move(variables), now); });
}

} // namespace fh::language
