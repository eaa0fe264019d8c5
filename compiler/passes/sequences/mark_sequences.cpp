// Finds what a language model holds for one sequence: the state that `next` writes. A scheduler must know
// that to give each sequence a slot, to copy a prefix from one slot to another, and to take snapshots.
//
// State that is only ever written by `update(old, new tokens, axis, past)` is a cache: its first n positions
// depend on the first n tokens alone. Any other state, such as a ring or a recurrence, is of use only as a
// whole.
#include "compiler/ir/attributes.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/sequences/text_sizes.h"
#include "runtime/session/tables.h"

namespace fhc {
namespace {

std::optional<int64_t> token_axis_of(WriteOp write, const TextSizes& sizes) {
  auto update = write.getValue().getDefiningOp<UpdateOp>();
  auto old = update ? update.getTarget().getDefiningOp<ReadOp>() : ReadOp();
  if (!old || old.getVariable() != write.getVariable() || sizes.past == 0 ||
      update.getStart() != sizes.past || shape_of(update.getPatch())[update.getAxis()] != Dim(sizes.chunk))
    return std::nullopt;
  return update.getAxis();
}

/// The queries of causal attention are its last keys, which tells where the keys of a ring begin in the text.
void place_keys(AttentionOp op, const TextSizes& sizes) {
  const Dim tokens(sizes.chunk);
  if (!op.getCausal() || type_of(op.getQueries()).extent(-3) != tokens) return;
  const Dim first = sizes.past + tokens - type_of(op.getKeys()).extent(-3);
  if (!first.is_static()) op.setFirstPositionAttr(DimAttr::get(op.getContext(), first));
}

void add_slot_size(ModuleOp module, const mlir::SymbolTable& symbols, int64_t slots) {
  const fh::Symbol slot{fh::Text(fh::host::slot_size), 0, slots - 1};
  const SmallVector<fh::Symbol> taken = symbols_under(module);
  fh::require(place_among(taken, slot.name.view()) == std::ssize(taken), "--slots adds the size '", slot.name,
              "', but the model has one of that name");
  const auto is_in_slot = [&](auto access) {
    auto state = symbols.lookup<StateOp>(access.getVariable());
    return state && state.getPerSequence();
  };
  for (EntryOp entry : module.getOps<EntryOp>()) {
    if (entry.getRole() != Role::next_token && llvm::none_of(entry.getOps<ReadOp>(), is_in_slot) &&
        llvm::none_of(entry.getOps<WriteOp>(), is_in_slot))
      continue;
    entry.setSlotAttr(DimAttr::get(module.getContext(), Dim(slot)));
    SmallVector<mlir::Attribute> sizes;
    if (entry.getSizesAttr()) llvm::append_range(sizes, entry.getSizesAttr());
    sizes.push_back(entry.getSlot());
    entry.setSizesAttr(mlir::ArrayAttr::get(module.getContext(), sizes));
  }
}

} // namespace

void mark_sequences(ModuleOp module) {
  EntryOp next = entry_with(Role::next_token, module);
  const std::optional<TextSizes> sizes = TextSizes::of(next);
  const mlir::IntegerAttr slots = attrs::slots.of(module);
  fh::require(
      !slots || (sizes && sizes->chunk.min <= 1 && llvm::hasSingleElement(next.getOps<OutputOp>())),
      "--slots needs a language model, whose entry 'next' maps one or more tokens to logits and reads "
      "no other size than 'past'");
  fh::require(!slots || !entry_with(Role::source_encoder, module),
              "--slots is not for an encoder-decoder, which holds the source of one sequence");
  if (!sizes) return;

  const mlir::SymbolTable symbols(module);
  for (WriteOp write : next.getOps<WriteOp>()) {
    auto state = symbols.lookup<StateOp>(write.getVariable());
    fh::require(state || !slots, "--slots cannot share the parameter '", write.getVariable().str(),
                "', which the entry 'next' writes");
    if (!state) continue;
    state.setPerSequence(true);
    state.setTokenAxis(token_axis_of(write, *sizes));
  }
  for (EntryOp entry : module.getOps<EntryOp>())
    if (entry == next || entry.getRole() == Role::form_of_next)
      entry.walk([&](AttentionOp op) { place_keys(op, *sizes); });
  if (slots) add_slot_size(module, symbols, slots.getInt());
}

} // namespace fhc
