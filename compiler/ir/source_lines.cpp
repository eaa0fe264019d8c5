#include "compiler/ir/source_lines.h"

#include "compiler/ir/properties.h"

#include <llvm/Support/Path.h>

namespace fhc {

mlir::Location fused_location(ArrayRef<Operation*> ops, mlir::Location otherwise) {
  SmallVector<mlir::Location> locations;
  for (Operation* op : ops)
    if (op->getNumOperands() > 0 && !splat_of(op->getResult(0))) locations.push_back(op->getLoc());
  return locations.empty() ? otherwise : mlir::FusedLoc::get(otherwise.getContext(), locations);
}

SmallVector<SourceLine> lines_of(mlir::Location location) {
  SmallVector<SourceLine> lines;
  location->walk([&](mlir::Location part) {
    if (auto line = dyn_cast<mlir::FileLineColLoc>(part))
      lines.push_back({line.getFilename().getValue(), line.getLine()});
    return mlir::WalkResult::advance();
  });
  llvm::sort(lines, [](const SourceLine& a, const SourceLine& b) {
    return std::pair(a.file, a.number) < std::pair(b.file, b.number);
  });
  lines.erase(llvm::unique(lines), lines.end());
  return lines;
}

std::string abbreviate(ArrayRef<SourceLine> lines) {
  std::string text;
  constexpr size_t max_nodes = 3;
  SmallVector<StringRef> nodes;
  SmallVector<SourceLine> own;
  for (const SourceLine& line : lines) {
    if (line.is_node())
      nodes.push_back(line.file);
    else
      own.push_back(line);
  }
  lines = own;
  for (size_t first = 0, end = 0; first < lines.size(); first = end) {
    const auto [file, number] = lines[first];
    while (end < lines.size() && lines[end] == SourceLine{file, number + static_cast<unsigned>(end - first)})
      ++end;
    if (first > 0 && lines[first - 1].file == file)
      text += ",";
    else
      text += (first > 0 ? " " : "") + llvm::sys::path::filename(file).str() + ":";
    text += std::to_string(number);
    if (end - first > 1) text += "-" + std::to_string(lines[end - 1].number);
  }
  for (const StringRef node : ArrayRef(nodes).take_front(max_nodes))
    text += (text.empty() ? "" : " ") + node.str();
  if (nodes.size() > max_nodes) text += " +" + std::to_string(nodes.size() - max_nodes);
  return text;
}

} // namespace fhc
