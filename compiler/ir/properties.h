// What the passes and the code generators need to know about ops.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

// interfaces.td describes heroes and views.
inline bool is_hero(Operation* op) { return isa<Hero>(op); }
inline bool is_view(Operation* op) { return isa<View>(op); }

/// Gives the kernel's first hero, or null. Only contractions share a kernel with other heroes.
inline Operation* hero_of(KernelOp kernel) {
  auto heroes = kernel.getOps<Hero>();
  return heroes.empty() ? nullptr : (*heroes.begin()).getOperation();
}

/// Whether the contraction quantizes its left operand to int8, and multiplies it with a quantized matrix.
inline bool is_quantized(ContractOp op) {
  return llvm::is_contained({Compute::int8, Compute::int8_f16, Compute::int8_row}, op.getCompute());
}

/// Whether the contraction quantizes its left operand with one scale for each row.
inline bool has_row_scales(ContractOp op) { return op.getCompute() == Compute::int8_row; }

/// Whether the hero's compute type lets a generator round its operands to a shorter float.
inline bool may_round(Hero op) {
  return !llvm::is_contained({Compute::full, Compute::int8, Compute::int8_row}, op.getCompute());
}

/// Whether the op reads its operand by a layout of its own, and so only from memory.
inline bool reads_panels(Operation* op) { return isa<UnpackOp, DequantizeOp>(op); }

/// Whether the op's result is its first operand, changed in place. `op` may be null.
inline bool works_in_place(Operation* op) { return op != nullptr && op->hasTrait<InPlace>(); }

inline bool is_changed_in_place(mlir::OpOperand& operand) {
  return works_in_place(operand.getOwner()) && operand.getOperandNumber() == 0;
}

/// Whether the op hands values out of its block.
inline bool is_exit(Operation* op) { return isa<OutputOp, WriteOp, YieldOp>(op); }

/// Whether the op is a conversion that changes no value.
bool is_widening(Operation* op);

/// Whether the op lies in a loop that has a `batch`, over blocks of samples or over the tiles of a scan. One
/// thread then runs all of it.
bool runs_alone(Operation* op);

/// Gives the entry that holds the op or, if that is a variant, the entry of which it is one. A variant has no
/// role and no other marks of its own.
EntryOp base_entry_of(Operation* op);

/// Whether the op lies in an entry that feeds a language model its tokens. Each token's results must then
/// have the same bits however many others the call has, so no pass may order a sum by a run-time size.
bool is_batch_invariant(Operation* op);

/// Lists the values from outside that the op's body uses.
SmallVector<Value> captures_of(Operation* op);
/// Lists the op's operands, and then its captures.
SmallVector<Value> inputs_of(Operation* op);

/// Gives the place where `plan_memory` has put a tensor of an entry.
PlaceAttr place_of(Value tensor);

/// Gives the distance from this place in one slot to the same in the next, or 0 if there is only one such
/// place.
int64_t slot_stride(PlaceAttr place, ModuleOp module);

/// Lists the entry's variants, the most specific first, and then itself.
SmallVector<EntryOp> variants_of(EntryOp entry);

/// Whether the kernel only reserves memory for a loop to fill. Such a kernel has no code.
inline bool only_reserves(KernelOp kernel) { return isa<UndefinedOp>(kernel.getBody()->front()); }

/// Whether the kernel only stores its argument in another shape.
bool only_reshapes(KernelOp kernel);

/// Whether the planner has left the result of such a kernel where its argument lies, so that it need not run.
bool is_alias(LaunchOp launch, KernelOp kernel);

/// Lists the kernels that the chosen entries launch, in the module's order, but for those that only reserve
/// memory.
SmallVector<KernelOp> kernels_of(ModuleOp module, function_ref<bool(EntryOp)> is_chosen);

/// Gives the name by which messages know the op: an element-wise function's own, or else the mnemonic.
std::string op_name(Operation* op);

/// Gives "FILE:LINE: " or "node 'NAME': ", or nothing if that is not known.
std::string source_line(mlir::Location location);

/// Gives the entry that has this role, or null.
EntryOp entry_with(Role role, ModuleOp module);

/// Gives the value of a setting under "data." or "train.", or nothing if the build has none.
StringRef option_of(ModuleOp module, StringRef key);

/// Lists the parameters that the model declares, which are those that are not folded from others.
inline auto declared_parameters(ModuleOp module) {
  return llvm::make_filter_range(module.getOps<ParameterOp>(),
                                 [](ParameterOp op) { return !op.getSources(); });
}

/// Gives the names of the parameters that some entry writes.
llvm::DenseSet<mlir::StringAttr> trained_parameters(ModuleOp module);

/// Whether `to` holds every value of `from`.
bool is_exact_conversion(DType from, DType to);

/// Gives the constant that all elements of `value` equal, or null.
mlir::Attribute splat_of(Value value);

/// A run of axes before a reshape and the run after it that holds the same elements.
struct AxisGroup {
  Axes from;
  Axes to;
};

/// Cuts a reshape's axes into the smallest such groups: [6, 4] to [2, 3, 4] has {0} to {0, 1} and {1} to {2}.
/// Axes of extent 1 belong to none.
SmallVector<AxisGroup> axis_groups(const Shape& from, const Shape& to);

Shape extents(const Shape& shape, const Axes& axes);

Axes inverse_permutation(ArrayRef<int64_t> permutation);

/// Lists the axes in [begin, end) whose extent is not 1.
Axes long_axes(const Shape& shape, int64_t begin, int64_t end);

/// Appends the symbols of `dim` that `symbols` lacks.
void collect_symbols(const Dim& dim, SmallVector<fh::Symbol>& symbols);

/// Lists the run-time sizes in the types and attributes under `root`, in order of appearance. A size that a
/// variant narrows is listed once, with its widest bounds.
SmallVector<fh::Symbol> symbols_under(Operation* root);

/// Gives the position of the size that has this name, or the number of sizes if none has.
int64_t place_among(ArrayRef<fh::Symbol> sizes, StringRef name);

} // namespace fhc
