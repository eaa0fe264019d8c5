// Each tool's schema is compiled by itself, since its `$ref`s mean places in it. The result then becomes the
// rule for ARGUMENTS in the grammar of {"name": "f", "arguments": ARGUMENTS}.
#include "runtime/text/tools/tool_calls.h"

#include <nlohmann/json.hpp>

namespace fh::language {
namespace {

/// A request may have many tools, so the limit on each schema does not bound its time and memory well enough.
constexpr std::size_t max_steps_of_all_tools = 4 * schema::Budget::max_steps;

schema::Grammar arguments_grammar(const Tool& tool, schema::Budget& budget) {
  const std::string name = "the parameters of " + tool.name;
  const auto is_no_object = [](const schema::Alternative& one) {
    return !std::holds_alternative<schema::ObjectSet>(one);
  };
  try {
    // The root may refer to itself, and there it keeps all its alternatives.
    schema::Grammar arguments(1);
    schema::add_choice(arguments, schema::compile_schema(tool.parameters, name, budget));
    std::erase_if(arguments.front(), is_no_object);
    if (arguments.front().empty()) throw Error(name + " must be an object");
    return arguments;
  } catch (const Error&) {
    if (tool.is_strict) throw;
    return schema::compile_schema(R"({"type": "object"})", name);
  }
}

schema::Grammar one_call(const ReplyForm& form, const Tool& tool, schema::Budget& budget) {
  nlohmann::ordered_json frame = {{"type", "object"}, {"additionalProperties", false}};
  frame["properties"] = {{"name", {{"const", tool.name}}}, {form.arguments_key, true}};
  frame["required"] = nlohmann::ordered_json::array({"name", form.arguments_key});
  schema::Grammar call = schema::compile_schema(frame.dump(), "a call");
  const schema::RuleId arguments = schema::append(call, arguments_grammar(tool, budget));
  std::get<schema::ObjectSet>(call.front().front()).properties.back().value = arguments;
  return call;
}

} // namespace

schema::Grammar call_grammar(const ReplyForm& form, std::span<const Tool> tools, bool allows_several) {
  schema::Grammar any_call(1);
  std::size_t steps = 0;
  for (const Tool& tool : tools) {
    schema::Budget budget;
    schema::add_choice(any_call, one_call(form, tool, budget));
    steps += budget.spent();
    if (steps > max_steps_of_all_tools)
      throw Error("the tools are too complex: compiling their schemas takes over " +
                  std::to_string(max_steps_of_all_tools) + " steps");
  }
  if (!form.lists_calls) return any_call;

  nlohmann::json frame = {{"type", "array"}, {"minItems", 1}};
  if (!allows_several) frame["maxItems"] = 1;
  schema::Grammar list = schema::compile_schema(frame.dump(), "a list of calls");
  const schema::RuleId call = schema::append(list, std::move(any_call));
  std::get<schema::ArraySet>(list.front().front()).rest = call;
  return list;
}

} // namespace fh::language
