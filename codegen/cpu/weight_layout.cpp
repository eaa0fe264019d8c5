#include "codegen/cpu/weight_layout.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

namespace fhc::cpu {
namespace {

/// Stored files hold this hash, so what goes into it must not change.
uint64_t hash_of_layout(ModuleOp model, mlir::IntegerAttr (ParameterOp::*offset_of)()) {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (ParameterOp op : declared_parameters(model))
    out << op.getSymNameAttr() << op.getType() << op.getPacker().value_or("") << (op.*offset_of)();
  return llvm::xxh3_64bits(text);
}

int64_t stored_bytes_of(ParameterOp op) { return type_of(op.getStoredType()).max_bytes(); }

/// Lists the ranges of bytes that move from the unfolded layout to the folded one. Neighbouring parameters
/// that move equally far make one range.
SmallVector<fh_run> kept_runs(ModuleOp model) {
  SmallVector<fh_run> runs;
  for (ParameterOp op : declared_parameters(model)) {
    if (op.getDropped()) continue;
    const fh_run own{*op.getUnfoldedOffset(), *op.getOffset(), stored_bytes_of(op)};
    if (!runs.empty() && runs.back().from - runs.back().to == own.from - own.to)
      runs.back().bytes = std::max(runs.back().bytes, own.to + own.bytes - runs.back().to);
    else
      runs.push_back(own);
  }
  return runs;
}

} // namespace

uint64_t signature_of(ModuleOp model) { return hash_of_layout(model, &ParameterOp::getOffsetAttr); }

llvm::Constant* describe_folding(TableWriter& tables, ModuleOp model,
                                 const llvm::StringMap<llvm::Constant*>& packers) {
  llvm::StringMap<llvm::Constant*> sources;
  for (auto [number, op] : llvm::enumerate(declared_parameters(model)))
    sources[op.getSymName()] = tables.record<fh_fold_source>(
        {tables.word(static_cast<int64_t>(number)), tables.word(*op.getUnfoldedOffset())});

  std::string text;
  llvm::raw_string_ostream out(text);
  SmallVector<llvm::Constant*> folds;
  for (ParameterOp op : model.getOps<ParameterOp>()) {
    if (!op.getSources()) continue;
    out << op.getSourcesAttr() << op.getPackerAttr() << op.getOffsetAttr();
    const auto own = llvm::map_to_vector(op.getSourcesAttr().getAsValueRange<mlir::FlatSymbolRefAttr>(),
                                         [&](StringRef name) { return sources.at(name); });
    folds.push_back(tables.record<fh_fold>({packers.at(*op.getPacker()), tables.array(own),
                                            tables.word(*op.getOffset()), tables.word(stored_bytes_of(op))}));
  }
  if (folds.empty()) return tables.null();

  const auto runs = llvm::map_to_vector(kept_runs(model), [&](const fh_run& run) {
    return tables.record<fh_run>({tables.word(run.from), tables.word(run.to), tables.word(run.bytes)});
  });
  const uint64_t unfolded = hash_of_layout(model, &ParameterOp::getUnfoldedOffsetAttr);
  return tables.global(tables.record<fh_folding>(
      {tables.text(llvm::utohexstr(llvm::xxh3_64bits(text))), tables.count(folds), tables.array(folds),
       tables.word(static_cast<int64_t>(unfolded)), tables.word(attrs::unfolded_bytes.of(model).getInt()),
       tables.count(runs), tables.array(runs)}));
}

} // namespace fhc::cpu
