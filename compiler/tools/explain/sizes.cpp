#include "compiler/ir/properties.h"
#include "compiler/tools/explain/report.h"

namespace fhc::explanation {
namespace {

using Check = std::pair<Dim, Dim>; // needed, available

SmallVector<Check> failed_checks(EntryOp entry, const Sizes& sizes) {
  SmallVector<Check> failed;
  if (!entry.getSizeChecksAttr()) return failed;
  for (const auto pair : entry.getSizeChecksAttr().getAsRange<mlir::ArrayAttr>()) {
    const Check check = {cast<DimAttr>(pair[0]).getValue(), cast<DimAttr>(pair[1]).getValue()};
    if (evaluate(check.first, sizes) > evaluate(check.second, sizes)) failed.push_back(check);
  }
  return failed;
}

SmallVector<fh::Symbol> sizes_in_order(EntryOp entry) {
  SmallVector<fh::Symbol> symbols;
  for (const InputOp input : entry.getOps<InputOp>())
    for (const Dim& extent : shape_of(input->getResult(0))) collect_symbols(extent, symbols);
  if (entry.getSizesAttr())
    for (const DimAttr size : entry.getSizesAttr().getAsRange<DimAttr>())
      collect_symbols(size.getValue(), symbols);
  return symbols;
}

} // namespace

int64_t evaluate(const Dim& dim, const Sizes& sizes) {
  Dim rest = dim;
  for (const auto& [name, size] : sizes) rest = rest.with(std::string_view(name), size);
  return rest.max(); // Only a loop's counter can be left.
}

Sizes choose_sizes(EntryOp entry, const Sizes& given) {
  const SmallVector<fh::Symbol> symbols = sizes_in_order(entry);
  Sizes sizes;
  for (const fh::Symbol& symbol : symbols) {
    const std::string name(symbol.name.view());
    const int64_t size = sizes[name] = given.contains(name) ? given.at(name) : symbol.min;
    if (size < symbol.min || size > symbol.max)
      throw std::runtime_error(std::string(
          fh::text("the size '", symbol.name, "' is ", size, ", outside ", symbol.min, "..", symbol.max)
              .view()));
  }
  for (const fh::Symbol& symbol : symbols) {
    const std::string name(symbol.name.view());
    if (given.contains(name)) continue;
    // Bisection finds the largest value that fails no further check. A check may fail already, because it
    // needs a size that is still at its minimum to be larger.
    const SmallVector<Check> before = failed_checks(entry, sizes);
    const auto failed_before = [&](const Check& check) { return llvm::is_contained(before, check); };
    int64_t good = symbol.min;
    for (int64_t highest = symbol.max; good < highest;) {
      sizes[name] = highest - ((highest - good) / 2);
      if (llvm::all_of(failed_checks(entry, sizes), failed_before))
        good = sizes[name];
      else
        highest = sizes[name] - 1;
    }
    sizes[name] = good;
  }
  if (const SmallVector<Check> failed = failed_checks(entry, sizes); !failed.empty())
    throw std::runtime_error("entry '" + entry.getName().str() + "' does not take these sizes: it needs " +
                             std::string(fh::text(failed[0].first, " <= ", failed[0].second).view()));
  return sizes;
}

} // namespace fhc::explanation
