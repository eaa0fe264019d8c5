#include "tests/ptxsim/lower/module.h"

#include "tests/ptxsim/lower/function.h"
#include "tests/ptxsim/lower/instruction.h"

#include <cstring>

namespace ptxsim {
namespace {

/// Gives the version of PTX that introduced the module's target.
int first_version(const Tree& tree) {
  constexpr Level targets[] = {{90, 78}, {89, 78}, {87, 74}, {86, 71}, {80, 70}};
  if (tree.level.specific) return 80;
  for (const Level& target : targets)
    if (tree.level.sm >= target.sm) return target.version;
  fail(Status::invalid_ptx, {"targets before sm_80 are not simulated"});
}

void check_target(const Tree& tree, Level device) {
  const auto [sm, version, specific] = tree.level;
  if (version > device.version)
    fail(Status::unsupported_ptx_version,
         {"PTX ", version / 10, ".", version % 10, " is too new for this driver"});
  if (sm > device.sm || (specific && sm != device.sm))
    fail(Status::invalid_ptx, {"a module for sm_", sm, " does not run on sm_", device.sm});
  if (version < first_version(tree))
    fail(Status::invalid_ptx, {"PTX ", version / 10, ".", version % 10, " does not know this target"});
}

bool is_in_device_memory(const Variable& variable) {
  return variable.space == Space::global || variable.space == Space::constant;
}

} // namespace

Module::Module(std::string source, Level device, const Forms& forms, GlobalMemory& memory)
    : text(std::make_shared<std::string>(std::move(source))) {
  const Tree tree = parse(*text);
  check_target(tree, device);
  for (const Variable& variable : tree.variables) {
    if (!is_in_device_memory(variable)) continue;
    if (variable.external || variables.contains(variable.name))
      reject(variable.line, {variable.name, " must be defined once"});
    const auto kind = variable.space == Space::global ? Allocation::variable : Allocation::constant;
    variables[variable.name] = {&memory.allocate(kind, variable.bytes, variable.alignment), {&memory}};
    initialise(variable);
  }
  Unit unit{tree, forms, variables};
  for (const Function& function : tree.functions) {
    if (!function.is_entry) continue;
    Kernel kernel = lower_kernel(function, unit);
    kernel.text = text;
    kernels.push_back(std::make_shared<Kernel>(std::move(kernel)));
  }
}

void Module::initialise(const Variable& variable) {
  Region& region = variables.at(variable.name)->region;
  region.set(0, region.size(), Region::State::written);
  const unsigned size = variable.type.bytes();
  if (variable.initial.size() * size > region.size()) reject(variable.line, {"too many initial values"});
  for (size_t i = 0; i < variable.initial.size(); ++i) {
    const Operand& item = variable.initial[i];
    std::optional<uint64_t> bits = literal_bits(item, variable.type);
    if (const auto named = variables.find(item.name); named != variables.end() && size == 8)
      bits = named->second->base + item.value;
    if (!bits) reject(variable.line, {"an initial value of ", variable.name, " does not suit its type"});
    std::memcpy(region.data() + i * size, &*bits, size);
  }
}

} // namespace ptxsim
