#include "compiler/driver/build_steps.h"

#include "compiler/driver/arguments.h"
#include "compiler/ir/attributes.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>

namespace fhc {

Build::Build(const BuildOptions& options)
    : options(options), target(require_target(options.target, options.allows_tf32)),
      timings(options.times_passes) {
  llvm::SetVector<StringRef> names;
  for (const Pass& pass : passes_for(target, llvm::nulls()))
    if (pass.applies) names.insert(pass.name);
  for (const std::string& name : options.printed_passes)
    if (!names.contains(name))
      throw std::runtime_error("this target has no pass '" + name + "'; it has " + llvm::join(names, ", "));
}

void Build::lower(ModuleOp model, llvm::raw_ostream& warnings) {
  if (options.slots > 1) attrs::slots.set(model, mlir::Builder(model).getI64IntegerAttr(options.slots));
  fhc::lower(model, target, warnings, [&](StringRef pass) {
    timings.end_step(pass);
    if (!llvm::is_contained(options.printed_passes, pass)) return;
    std::string text;
    llvm::raw_string_ostream(text) << "// after " << pass << '\n' << model << '\n';
    llvm::errs() << text;
  });
}

} // namespace fhc
