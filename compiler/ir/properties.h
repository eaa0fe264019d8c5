// What the passes and the code generators need to know about ops.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Fixes the loop nest of its kernel; every other op is a function of an index.
inline bool is_hero(Operation* op) {
  return isa<ContractOp, AttentionOp, AttentionGradOp, ScatterOp, CumsumOp, TopKOp, InterleaveOp,
             UndefinedOp>(op);
}

/// Reads its operand by a layout of its own, and so only from memory.
inline bool reads_panels(Operation* op) { return isa<UnpackOp, DequantizeOp>(op); }

/// Each element is one element of the operand, found by arithmetic on its index.
inline bool is_view(Operation* op) {
  return isa<BroadcastOp, ReshapeOp, TransposeOp, SliceOp, WindowOp, UnpackOp, PinOp>(op);
}

inline bool is_changed_in_place(mlir::OpOperand& operand) {
  return isa<UpdateOp, ScatterOp>(operand.getOwner()) && operand.getOperandNumber() == 0;
}

/// Hands values out of its block.
inline bool is_exit(Operation* op) { return isa<OutputOp, WriteOp, YieldOp>(op); }

/// Whether it lies in a loop over blocks of samples, so that one thread runs it alone.
/// A kernel that is made for such a place has the attribute `fh.alone`.
bool runs_alone(Operation* op);

/// The values from outside that the op's body uses.
SmallVector<Value> captures_of(Operation* op);

/// Where the planner has put a tensor of an entry.
PlaceAttr place_of(Value tensor);

/// The entry's variants, the most specific first, and then itself.
SmallVector<EntryOp> variants_of(EntryOp entry);

/// Whether the kernel only reserves memory for a loop to fill. Such a kernel has no code.
inline bool only_reserves(KernelOp kernel) { return isa<UndefinedOp>(kernel.getBody()->front()); }

/// Whether the kernel only stores its argument in another shape.
bool only_reshapes(KernelOp kernel);

/// Whether the planner has left the result of such a kernel where its argument lies, so that it need not run.
bool is_alias(LaunchOp launch, KernelOp kernel);

/// The kernels that the chosen entries launch, in the module's order, but for those that only reserve memory.
SmallVector<KernelOp> kernels_of(ModuleOp module, function_ref<bool(EntryOp)> is_chosen);

/// "FILE:LINE: ", or nothing if that is not known.
std::string source_line(mlir::Location location);

/// The parameters that an entry writes.
llvm::DenseSet<mlir::StringAttr> trained_parameters(ModuleOp module);

/// What a contraction's right operand is made from by conversions and transposes alone.
struct RightSource {
  Value value;
  bool transposed = false; ///< an odd number of times
  bool is_exact = true;    ///< no conversion rounds
};
RightSource right_source(ContractOp op);

/// Whether `to` holds every value of `from`.
bool is_exact_conversion(DType from, DType to);

/// The number that every element of `value` is, or null.
mlir::Attribute splat_of(Value value);

/// A run of axes before a reshape and the run after it that holds the same elements.
struct AxisGroup {
  Axes from;
  Axes to;
};

/// The finest such runs. Axes of extent 1 belong to none.
SmallVector<AxisGroup> axis_groups(const Shape& from, const Shape& to);

Shape extents(const Shape& shape, const Axes& axes);

/// The axes in [begin, end) whose extent is not 1.
Axes long_axes(const Shape& shape, int64_t begin, int64_t end);

/// Appends the symbols of `dim` that `symbols` lacks.
void collect_symbols(const Dim& dim, SmallVector<fh::Symbol>& symbols);

/// The run-time sizes in the types and attributes under `root`, in order of appearance.
SmallVector<fh::Symbol> symbols_under(Operation* root);

} // namespace fhc
