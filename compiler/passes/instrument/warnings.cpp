#include "compiler/passes/instrument/warnings.h"

#include "compiler/analysis/slow_paths.h"
#include "runtime/session/tables.h"

#include <llvm/ADT/StringSet.h>

namespace fhc {

void warn_of_slow_paths(ModuleOp module, llvm::raw_ostream& out) {
  const mlir::SymbolTable symbols(module);
  llvm::StringSet<> warned;
  for (EntryOp entry : module.getOps<EntryOp>()) {
    // A traced clone writes no state, so it has to copy what its entry updates in place.
    if (entry.getPacker() || entry.getName().starts_with(fh::host::traced_prefix)) continue;
    entry.walk([&](LaunchOp launch) {
      for (const SlowPath& slow : slow_paths_of(launch, symbols)) {
        const std::string place = slow.line ? slow.line->as_prefix() : "";
        if (!slow.is_expected && warned.insert(slow.line ? place : slow.text).second)
          out << place << "warning: " << slow.text << "; see `fhc explain`\n";
      }
    });
  }
}

} // namespace fhc
