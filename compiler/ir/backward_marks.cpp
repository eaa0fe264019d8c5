#include "compiler/ir/backward_marks.h"

#include <llvm/ADT/StringExtras.h>

namespace fhc {
namespace {

constexpr StringRef backward_mark = "(backward)";

/// The layers of a stack differ only in a number, and share their rows in a profile.
std::string without_numbers(StringRef name) {
  SmallVector<StringRef> parts(llvm::split(name, '.'));
  for (StringRef& part : parts)
    if (!part.empty() && llvm::all_of(part, llvm::isDigit)) part = "*";
  return llvm::join(parts, ".");
}

} // namespace

void note_layers(EntryOp entry) {
  SmallVector<Operation*> pending;
  entry.walk([&](Operation* op) {
    auto marker = dyn_cast<NameOp>(op);
    if (!marker) return pending.push_back(op);
    const auto layer = mlir::StringAttr::get(op->getContext(), without_numbers(marker.getName()));
    for (Operation* earlier : std::exchange(pending, {}))
      earlier->setLoc(mlir::NameLoc::get(layer, earlier->getLoc()));
  });
}

void mark_as_backward(Operation* op) {
  op->setLoc(mlir::NameLoc::get(mlir::StringAttr::get(op->getContext(), backward_mark), op->getLoc()));
}

std::string describe_backward(mlir::Location location) {
  constexpr size_t max_layers = 2;
  bool is_backward = false;
  SmallVector<StringRef> layers;
  location->walk([&](mlir::Location part) {
    auto mark = dyn_cast<mlir::NameLoc>(part);
    if (!mark || mark.getName() != backward_mark) return mlir::WalkResult::advance();
    is_backward = true;
    auto layer = dyn_cast<mlir::NameLoc>(mark.getChildLoc());
    if (layer && layer.getName() != backward_mark && !llvm::is_contained(layers, layer.getName()))
      layers.push_back(layer.getName());
    return mlir::WalkResult::advance();
  });
  if (layers.empty()) return is_backward ? "backward" : "";
  return "backward of " + llvm::join(ArrayRef(layers).take_front(max_layers), ", ") +
         (layers.size() > max_layers ? " +" + std::to_string(layers.size() - max_layers) : "");
}

} // namespace fhc
