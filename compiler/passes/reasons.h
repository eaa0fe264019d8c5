// Why the passes decided as they did, for `fhc explain`. They leave their reasons on the launches, but only
// in a module that asks for them.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

inline void ask_for_reasons(ModuleOp module) {
  module->setAttr("fh.explain", mlir::UnitAttr::get(module.getContext()));
}
inline bool wants_reasons(Operation* module) { return module->hasAttr("fh.explain"); }

/// For each operand, why the kernel that makes it is not this one.
inline void set_why_apart(LaunchOp launch, ArrayRef<StringRef> reasons) {
  launch->setAttr("fh.apart", mlir::Builder(launch).getStrArrayAttr(reasons));
}
inline StringRef why_apart(LaunchOp launch, size_t operand) {
  const auto reasons = launch->getAttrOfType<mlir::ArrayAttr>("fh.apart");
  return reasons ? cast<mlir::StringAttr>(reasons[operand]).getValue() : "";
}

/// Of the launch as a whole.
inline void set_note(LaunchOp launch, const llvm::Twine& note) {
  launch->setAttr("fh.note", mlir::StringAttr::get(launch.getContext(), note));
}
inline StringRef note_on(LaunchOp launch) {
  const auto note = launch->getAttrOfType<mlir::StringAttr>("fh.note");
  return note ? note.getValue() : "";
}

} // namespace fhc
