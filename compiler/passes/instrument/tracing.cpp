#include "compiler/passes/instrument/tracing.h"

#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/instrument/named_values.h"
#include "runtime/session/tables.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

/// Adds an entry that gives the largest magnitude in each parameter and state of floats. NaN counts as larger
/// than all else, so that one number tells whether a tensor is all zero or is not finite.
void add_magnitudes(ModuleOp model) {
  OpBuilder builder = begin_entry(model, model.getLoc(), fh::host::traced_prefix);
  mlir::SymbolTableCollection symbols;
  llvm::StringMap<Operation*> readers;
  SmallVector<StringRef> order;
  model.walk([&](Operation* op) {
    const std::string source = isa<InputOp>(op) ? "" : source_read_by(op, symbols);
    if (source.empty()) return;
    if (const auto [place, is_new] = readers.try_emplace(source, op); is_new)
      order.push_back(place->getKey());
  });
  for (const StringRef source : order) {
    Operation* reader = readers[source];
    mlir::IRMapping copies;
    for (const Value rows : reader->getOperands()) builder.clone(*rows.getDefiningOp(), copies);
    const Value whole = builder.clone(*reader, copies)->getResult(0);
    GraphBuilder graph(builder, reader->getLoc());
    const Value magnitudes = graph.map(Function::abs, {graph.convert(whole, widened(type_of(whole).dtype))});
    OutputOp::create(
        builder, reader->getLoc(), source,
        graph.reduce(Function::max, magnitudes, long_axes(shape_of(whole), 0, type_of(whole).rank())));
  }
  if (order.empty()) builder.getBlock()->getParentOp()->erase();
}

} // namespace

void add_traced_clones(ModuleOp model) {
  for (EntryOp entry : llvm::to_vector(model.getOps<EntryOp>())) {
    EntryOp clone = clone_entry(entry, (StringRef(fh::host::traced_prefix) + entry.getName()).str());
    const auto exits = llvm::filter_to_vector(llvm::make_pointer_range(*clone.getBody()), is_exit);
    expose_names(clone);
    for (Operation* exit : exits) exit->erase();
  }
  add_magnitudes(model);
}

} // namespace fhc
