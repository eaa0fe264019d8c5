#include "compiler/driver/arguments.h"

#include "runtime/support/nearest.h"

namespace fhc {

Target require_target(const std::string& name, bool allows_tf32) {
  std::optional<Target> target = find_target(name);
  if (!target) throw std::runtime_error("unknown target '" + name + "'");
  target->allows_tf32 = target->gpu && allows_tf32;
  return *target;
}

void require_entry(ModuleOp model, const std::string& name) {
  std::vector<std::string> names;
  for (EntryOp entry : model.getOps<EntryOp>()) names.push_back(entry.getName().str());
  if (!llvm::is_contained(names, name))
    throw std::runtime_error("the model has no entry '" + name + "'" + fh::io::suggest(name, names));
}

} // namespace fhc
