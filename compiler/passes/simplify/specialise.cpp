// Shape specialisation. One token or one sample wants other loops than many, because a GEMV is bound by
// memory. So an entry over f32[T, 64] gets a variant over f32[1, 64], which calls with T = 1 run.
//
// A GPU's tiles are chosen for the bound of T. So there an entry with large matmuls gets a further variant,
// in which that bound is 16.
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/passes.h"

#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/Verifier.h>

namespace fhc {
namespace {

/// Each further size doubles the code.
constexpr size_t max_specialised_sizes = 2;
/// Tensor cores multiply at least this many rows at once.
constexpr int64_t few = 16;
/// A smaller matmul takes about as long as its launch, whatever its tiles.
constexpr int64_t large_matrix_elements = 1 << 18;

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

/// Tells whether a large matmul has a row for each of `size`, and is planned for far more than a few.
bool has_oversized_tiles(EntryOp entry, const fh::Symbol& size) {
  return size.max >= 4 * few && llvm::any_of(entry.getOps<ContractOp>(), [&](ContractOp op) {
           return element_count(shape_of(op.getRhs())).min() >= large_matrix_elements &&
                  llvm::is_contained(shape_of(op.getLhs()), Dim(size));
         });
}

void narrow_sizes(EntryOp entry) {
  const SmallVector<StringRef> names = entry.getNarrowedSizes();
  const int64_t limit = entry.getLimit();
  replace_sizes(entry, [&](const fh::Symbol& size) {
    if (!llvm::is_contained(names, StringRef(size.name.view()))) return Dim(size);
    return limit == 1 ? Dim(1) : Dim(fh::Symbol{size.name, 1, limit});
  });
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

/// Puts the variant right after the entry, and so before the earlier ones. Returns whether it is possible.
bool add_variant(EntryOp entry, ArrayRef<StringRef> names, int64_t limit) {
  OpBuilder builder(entry);
  builder.setInsertionPointAfter(entry);
  auto variant = EntryOp::create(builder, entry.getLoc(), entry.getName());
  mlir::IRMapping mapping;
  for (Operation& op : *entry.getBody()) variant.getBody()->push_back(op.clone(mapping));
  variant.setNarrowedAttr(builder.getStrArrayAttr(names));
  if (limit != 1) variant.setLimit(limit);
  narrow_sizes(variant);
  if (is_possible(variant)) return true;
  variant.erase();
  return false;
}

/// Decides the tests of `if_one`, so that `simplify` drops the form that is not taken. A size that is still a
/// symbol is not 1 if the calls in which it is 1 go to a variant of their own.
void decide_forms(EntryOp entry, ArrayRef<fh::Text> never_one) {
  entry.walk([&](MapOp op) {
    auto size = op.getFunction() == Function::eq ? op.getInputs()[0].getDefiningOp<SizeOp>() : SizeOp();
    auto number = size ? llvm::dyn_cast_if_present<mlir::IntegerAttr>(splat_of(op.getInputs()[1])) : nullptr;
    if (!number || number.getInt() != 1) return;
    const Dim& extent = size.getValue();
    if (!extent.is_static() && extent.min() <= 1 && !llvm::is_contained(never_one, fh::text(extent))) return;
    OpBuilder builder(op);
    op.replaceAllUsesWith(GraphBuilder(builder, op.getLoc()).full(type_of(op), extent == 1));
  });
}

} // namespace

void specialise(ModuleOp module) {
  for (EntryOp entry : llvm::to_vector(module.getOps<EntryOp>())) {
    SmallVector<fh::Symbol> symbols = candidates(entry);
    if (!symbols.empty() && is_for_gpu(entry) && has_oversized_tiles(entry, symbols[0]))
      add_variant(entry, {symbols[0].name.view()}, few);

    // A lone token goes through `next`, which has its own variants.
    if (entry.getRole() == Role::form_of_next) symbols.clear();
    SmallVector<fh::Text> never_one;
    for (unsigned subset = 1; subset < 1U << symbols.size(); ++subset) {
      SmallVector<StringRef> names;
      for (const auto [bit, symbol] : llvm::enumerate(symbols))
        if ((subset >> bit & 1) != 0) names.push_back(symbol.name.view());
      if (add_variant(entry, names, 1) && names.size() == 1)
        never_one.push_back(symbols[llvm::countr_zero(subset)].name);
    }
    // Without the variant in which all sizes are 1, such a call would run one in which only some are.
    const SmallVector<EntryOp> variants = variants_of(entry);
    if (EntryOp(variants.front()).getNarrowedSizes().size() < symbols.size()) never_one.clear();
    for (const EntryOp variant : variants) decide_forms(variant, never_one);
  }
}

} // namespace fhc
