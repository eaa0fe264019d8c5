#include "runtime/text/jinja/call.h"

#include "runtime/text/jinja/fault.h"

#include <algorithm>
#include <optional>

namespace fh::language::jinja {
namespace {

std::optional<std::size_t> position_of(std::string_view parameter, std::string_view parameters) {
  for (std::size_t position = 0; !parameters.empty(); ++position) {
    const std::string_view name = parameters.substr(0, parameters.find(' '));
    if (name == parameter) return position;
    parameters.remove_prefix(std::min(name.size() + 1, parameters.size()));
  }
  return std::nullopt;
}

void check_arguments(const Builtin& builtin, const Arguments& arguments) {
  const std::size_t count = arguments.positional.size();
  if (count > (builtin.parameters.empty()
                   ? 0
                   : 1 + static_cast<std::size_t>(std::ranges::count(builtin.parameters, ' '))))
    unsupported("'" + std::string(builtin.name) + "' with " + std::to_string(count) +
                (count == 1 ? " argument" : " arguments"));
  for (const auto& [name, value] : arguments.named)
    if (const auto position = position_of(name, builtin.parameters); !position || *position < count)
      unsupported("'" + std::string(builtin.name) + "' with the further argument '" + name + "'");
}

} // namespace

const Value* Arguments::find(std::string_view name) const {
  const auto found =
      std::ranges::find(named, name, [](const auto& pair) -> std::string_view { return pair.first; });
  return found != named.end() ? &found->second : nullptr;
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found != table.end() ? &*found : nullptr;
}

Value Call::make(const Builtin& builtin, const Value& subject, const Arguments& arguments,
                 Rendering& rendering) {
  if (builtin.parameters != "*") check_arguments(builtin, arguments);
  Budget& budget = rendering.budget;
  budget.spend_on_text(subject);
  for (const Value& value : arguments.positional) budget.spend_on_text(value);
  for (const auto& [name, value] : arguments.named) {
    budget.spend_bytes(name.size());
    budget.spend_on_text(value);
  }
  return builtin.apply({builtin, subject, arguments, rendering, budget});
}

const Value* Call::find(std::string_view parameter) const {
  const auto position = position_of(parameter, builtin.parameters);
  if (position && *position < arguments.positional.size()) return &arguments.positional[*position];
  return arguments.find(parameter);
}

const Value& Call::operator[](std::string_view parameter) const {
  if (const Value* value = find(parameter)) return *value;
  throw Error("'" + std::string(builtin.name) + "' needs the argument '" + std::string(parameter) + "'");
}

Value Call::get(std::string_view parameter, const Value& otherwise) const {
  const Value* value = find(parameter);
  return value != nullptr ? *value : otherwise;
}

Integer Call::integer(std::string_view parameter, Integer otherwise) const {
  const Value value = get(parameter);
  return value.is<None>() ? otherwise : value.integer();
}

} // namespace fh::language::jinja
