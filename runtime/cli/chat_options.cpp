#include "runtime/cli/chat_options.h"

#include "runtime/support/text_file.h"
#include "runtime/text/jinja/json_value.h"

#include <algorithm>

namespace fh::host {
namespace {

namespace jinja = language::jinja;

jinja::Value read_tools(const std::filesystem::path& file) {
  jinja::Value tools = jinja::value_from_json(io::read_file(file), file.string());
  const auto is_object = [](const jinja::Value& tool) { return tool.is<jinja::Dictionary>(); };
  if (!tools.is(jinja::Form::list) || !std::ranges::all_of(tools.get<jinja::Sequence>()->elements, is_object))
    throw std::runtime_error(file.string() + " must hold an array with an object for each tool, such as " +
                             R"([{"type": "function", "function": {"name": ...}}])");
  return tools;
}

/// A value is JSON, or else a text. Python's constants count too, as the text "False" would be true.
jinja::Value read_variable(const std::string& name, const std::string& text) {
  if (text == "True" || text == "False") return text == "True";
  if (text == "None") return {};
  try {
    return jinja::value_from_json(text, "--variable " + name);
  } catch (const language::Error& error) {
    if (text.find_first_of("[{\"") == 0) throw UsageError(error.what());
    return language::MarkedText::plain(text);
  }
}

} // namespace

language::ChatOptions read_chat_options(const Invocation& invocation, const ReplyOptions& options,
                                        const language::Codec& codec) {
  language::ChatOptions chat;
  if (options.tools) chat.tools = read_tools(*options.tools);
  const auto note_if_unused = [&](const std::string& name) {
    if (codec.has_chat_template() && codec.template_for(chat).find(name) == std::string::npos)
      invocation.note("the chat template does not use '" + name + "'");
  };
  if (options.tools) note_if_unused("tools");
  for (const std::string& assignment : options.variables) {
    const size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw UsageError("--variable takes NAME=VALUE, not '" + assignment + "'");
    const std::string name = assignment.substr(0, equals);
    chat.variables.insert_or_assign(name, read_variable(name, assignment.substr(equals + 1)));
    note_if_unused(name);
  }
  return chat;
}

} // namespace fh::host
