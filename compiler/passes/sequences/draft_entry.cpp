#include "compiler/passes/sequences/draft_entry.h"

#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/sequences/first_axis.h"
#include "compiler/passes/sequences/text_sizes.h"
#include "runtime/session/tables.h"

namespace fhc {
namespace {

bool takes_last_token(Operation* op, const Dim& chunk) {
  auto slice = dyn_cast<SliceOp>(op);
  return slice && shape_of(slice.getInput())[slice.getAxis()] == chunk && slice.getStart() == chunk - 1 &&
         shape_of(slice)[slice.getAxis()] == 1 && element_count(shape_of(slice)).is_static();
}

/// Gives all the tokens, each in the shape of the slice, along a first axis.
Value all_tokens(OpBuilder& builder, SliceOp last, const Dim& chunk) {
  GraphBuilder graph(builder, last.getLoc());
  Axes order = to_axes(llvm::to_vector(llvm::seq(type_of(last).rank())));
  std::rotate(order.begin(), order.begin() + last.getAxis(), order.begin() + last.getAxis() + 1);
  return graph.reshape(graph.transpose(last.getInput(), order), joined(Shape{chunk}, shape_of(last)));
}

/// Gives the logits of every token, or null.
Value with_whole_head(OutputOp output, const Dim& chunk) {
  OpBuilder builder(output);
  llvm::DenseSet<Value> of_call;
  mlir::IRMapping of_each_token;
  const auto is_common = [&](Value x) { return !of_call.contains(x); };
  const auto is_known = [&](Value x) { return is_common(x) || of_each_token.contains(x); };
  mlir::SymbolTable symbols(output->getParentOfType<ModuleOp>());
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(*output->getBlock()))) {
    auto read = dyn_cast<ReadOp>(op);
    const bool reads_state = read && symbols.lookup<StateOp>(read.getVariable());
    if (!reads_state && op->getNumRegions() == 0 && symbols_under(op).empty() &&
        llvm::all_of(op->getOperands(), is_common))
      continue;
    of_call.insert_range(op->getResults());
    if (takes_last_token(op, chunk))
      of_each_token.map(op->getResult(0), all_tokens(builder, cast<SliceOp>(op), chunk));
    else if (can_gain_first_axis(op, is_common) && llvm::all_of(op->getOperands(), is_known))
      clone_with_first_axis(builder, op, chunk, is_common, of_each_token);
  }
  return of_each_token.lookupOrNull(output.getValue());
}

bool can_step_back(ModuleOp model, const TextSizes& sizes) {
  auto limit = model.lookupSymbol<StateOp>(fh::host::rewind_state);
  return sizes.past != 0 && (!limit || element_count(type_of(limit.getType()).shape).value() > 1);
}

} // namespace

void add_draft_entry(ModuleOp model) {
  EntryOp next = entry_with(Role::next_token, model);
  const std::optional<TextSizes> sizes = TextSizes::of(next);
  if (!sizes || sizes->chunk.max < 2 || !can_step_back(model, *sizes) ||
      !llvm::hasSingleElement(next.getOps<OutputOp>()))
    return;
  EntryOp draft = clone_entry(next, fh::host::draft_entry);
  draft.setRole(Role::form_of_next);
  OutputOp output = *draft.getOps<OutputOp>().begin();
  if (const Value logits = with_whole_head(output, Dim(sizes->chunk)))
    output->setOperand(0, logits);
  else
    draft.erase();
}

} // namespace fhc
