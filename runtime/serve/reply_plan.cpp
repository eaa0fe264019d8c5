#include "runtime/serve/reply_plan.h"

#include "runtime/support/excerpt.h"

#include <algorithm>

namespace fh::serving {
namespace {

using language::Tool;
using language::schema::Grammar;

constexpr size_t max_tools = 128;

/// Gives the member "function" of a tool, or of a choice of one.
Field function_of(const Field& tool) {
  if (tool["type"].string_or("function") != "function")
    tool["type"].fail("is not supported; only 'function' is");
  return tool["function"];
}

Tool read_tool(const Field& function) {
  Tool tool{function["name"].string(), R"({"type": "object", "additionalProperties": false})",
            function["strict"].boolean_or(false)};
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  };
  if (tool.name.empty() || tool.name.size() > 128 || !std::ranges::all_of(tool.name, is_plain))
    function["name"].fail("must have 1 to 128 letters, digits, dots, dashes or underscores");
  const Field parameters = function["parameters"];
  if (!parameters.is_null()) tool.parameters = parameters.json();
  for (const auto& [name, schema] : parameters["properties"].members())
    if (schema.is_object() && schema["type"].json().find(R"("string")") != std::string::npos)
      tool.string_parameters.insert(name);
  return tool;
}

std::vector<Tool> read_tools(const Field& listed) {
  const std::vector<Field> fields = listed.elements();
  if (fields.size() > max_tools) listed.fail("may have at most " + std::to_string(max_tools) + " tools");
  std::vector<Tool> tools;
  for (const Field& field : fields) {
    Tool tool = read_tool(function_of(field));
    if (std::ranges::count(tools, tool.name, &Tool::name) > 0) field.fail("has the name of an earlier tool");
    tools.push_back(std::move(tool));
  }
  return tools;
}

void keep_named_tools(std::vector<Tool>& tools, const std::vector<Field>& choices) {
  std::set<std::string> names;
  for (const Field& choice : choices) {
    const Field name = function_of(choice)["name"];
    if (std::ranges::count(tools, name.string(), &Tool::name) == 0)
      name.fail("is " + io::excerpt(name.string()) + ", which is not among the tools");
    names.insert(name.string());
  }
  std::erase_if(tools, [&](const Tool& tool) { return !names.contains(tool.name); });
}

void read_tool_choice(const Field& choice, language::ReplyPlan& plan) {
  const bool is_list = choice.is_object() && choice["type"].string_or("") == "allowed_tools";
  if (choice.is_object() && !is_list) {
    keep_named_tools(plan.tools, {choice});
    plan.needs_call = true;
    plan.allows_several_calls = false;
    return;
  }
  if (is_list) keep_named_tools(plan.tools, choice["allowed_tools"]["tools"].elements());
  const Field field = is_list ? choice["allowed_tools"]["mode"] : choice;
  const std::string mode = field.string_or("auto");
  if (mode != "auto" && mode != "none" && mode != "required")
    field.fail("must be 'auto', 'none', 'required' or a tool");
  plan.needs_call = mode == "required";
  if (plan.needs_call && plan.tools.empty()) field.fail("is 'required', but there are no tools");
  if (mode == "none") plan.tools.clear();
}

Grammar compiled(const Field& field, const auto& compile) {
  try {
    return compile();
  } catch (const language::Error& error) {
    field.fail(std::string("cannot be enforced: ") + error.what(), "invalid_json_schema");
  }
}

std::optional<Grammar> read_response_format(const Field& format) {
  const std::string type = format.is_null() ? "text" : format["type"].string();
  if (type == "text") return std::nullopt;
  if (type != "json_object" && type != "json_schema")
    format["type"].fail("must be 'text', 'json_object' or 'json_schema'");
  // llama.cpp's clients give a schema beside the type "json_object".
  const Field schema = type == "json_schema" ? format["json_schema"]["schema"] : format["schema"];
  if (type == "json_schema" && schema.is_null()) schema.fail("is missing", "missing_required_parameter");
  const std::string text = schema.is_null() ? R"({"type": "object"})" : schema.json();
  return compiled(format, [&] { return language::schema::compile_schema(text, "the schema"); });
}

} // namespace

language::ReplyPlan read_reply_plan(const Field& body, const language::ReplyForm& form) {
  language::ReplyPlan plan{.form = form,
                           .tools = read_tools(body["tools"]),
                           .allows_several_calls = body["parallel_tool_calls"].boolean_or(true)};
  read_tool_choice(body["tool_choice"], plan);
  std::optional<Grammar> content = read_response_format(body["response_format"]);

  if (!plan.tools.empty() &&
      (plan.needs_call || content || std::ranges::any_of(plan.tools, &Tool::is_strict)))
    plan.calls = std::make_shared<Grammar>(compiled(
        body["tools"], [&] { return language::call_grammar(form, plan.tools, plan.allows_several_calls); }));
  // Where no marker opens a call, the first token does not tell it from the content.
  if (content && plan.calls && form.call_open.empty()) {
    Grammar either(1);
    language::schema::add_choice(either, *plan.calls);
    language::schema::add_choice(either, std::move(*content));
    content = std::move(either);
  }
  if (content) plan.content = std::make_shared<Grammar>(std::move(*content));
  return plan;
}

} // namespace fh::serving
