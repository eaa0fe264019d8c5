// Shape specialisation. One token or one sample wants other loops than many, because a GEMV is bound by
// memory. So an entry over f32[T, 64] gets a variant over f32[1, 64], which calls with T = 1 run.
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/Verifier.h>

namespace fhc {
namespace {

/// Each further size doubles the code.
constexpr size_t max_specialised_sizes = 2;

SmallVector<fh::Symbol> candidates(EntryOp entry) {
  SmallVector<fh::Symbol> symbols;
  for (InputOp input : entry.getOps<InputOp>())
    for (const Dim& extent : shape_of(input)) collect_symbols(extent, symbols);
  llvm::erase_if(symbols, [](const fh::Symbol& symbol) { return symbol.min > 1 || symbol.max < 1; });
  // A backward pass has hundreds of kernels, and is seldom run on one sample where it could take more.
  if (entry.getDifferentiated())
    llvm::erase_if(symbols, [](const fh::Symbol& symbol) { return symbol.max > 1; });
  symbols.truncate(std::min(symbols.size(), max_specialised_sizes));
  return symbols;
}

void set_to_one(EntryOp entry, ArrayRef<StringRef> names) {
  const auto substitute = [&](Dim dim) {
    for (const StringRef name : names) dim = dim.with(std::string_view(name), 1);
    return dim;
  };
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](DimAttr dim) { return DimAttr::get(dim.getContext(), substitute(dim.getValue())); });
  replacer.addReplacement([&](TensorType tensor) {
    fh::Type type = tensor.getValue();
    for (Dim& extent : type.shape) extent = substitute(extent);
    return TensorType::get(tensor.getContext(), type);
  });
  for (Operation& op : *entry.getBody())
    replacer.recursivelyReplaceElementsIn(&op, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
}

/// A size of 1 may be too small for the entry; such calls are refused and need no code.
bool is_possible(EntryOp variant) {
  const mlir::ScopedDiagnosticHandler silence(variant.getContext(), [](mlir::Diagnostic&) {});
  const auto is_negative = [](const Dim& extent) { return extent.max() < 0; };
  bool is_valid = true;
  variant.walk([&](Operation* op) {
    for (const Value result : op->getResults()) is_valid &= llvm::none_of(shape_of(result), is_negative);
  });
  return is_valid && succeeded(mlir::verify(variant));
}

} // namespace

void specialise(ModuleOp module) {
  OpBuilder builder(module.getContext());
  for (EntryOp entry : llvm::to_vector(module.getOps<EntryOp>())) {
    const SmallVector<fh::Symbol> symbols = candidates(entry);
    // Each variant goes right after the entry, which leaves the most specific first.
    for (unsigned subset = 1; subset < 1U << symbols.size(); ++subset) {
      SmallVector<StringRef> names;
      for (const auto [bit, symbol] : llvm::enumerate(symbols))
        if ((subset >> bit & 1) != 0) names.push_back(symbol.name.view());

      builder.setInsertionPointAfter(entry);
      auto variant = EntryOp::create(builder, entry.getLoc(), entry.getName());
      mlir::IRMapping mapping;
      for (Operation& op : *entry.getBody()) variant.getBody()->push_back(op.clone(mapping));
      variant.setOnesAttr(builder.getStrArrayAttr(names));
      set_to_one(variant, names);
      if (!is_possible(variant)) variant.erase();
    }
  }
}

} // namespace fhc
