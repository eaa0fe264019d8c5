// Creates tensor ops for the passes, with their result types from the shape rules.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

class GraphBuilder {
public:
  GraphBuilder(OpBuilder& builder, mlir::Location location) : builder_(builder), location_(location) {}

  TensorType type(const fh::Type& type) const { return TensorType::get(builder_.getContext(), type); }

  template <typename Op, typename... Arguments>
  Value create(const fh::Type& result, Arguments&&... arguments) {
    return Op::create(builder_, location_, type(result), std::forward<Arguments>(arguments)...);
  }

  Value constant(mlir::Attribute number, DType dtype);
  Value full(const fh::Type& type, double number);
  Value zeros(const fh::Type& type) { return full(type, 0); }
  /// Gives start, start + step, ... as i32.
  Value range(const Dim& start, const Dim& count, int64_t step = 1);
  Value swap_axes(Value input, int64_t first, int64_t second);
  Value reduce(Function function, Value input, const Axes& axes);
  Value contract(Value lhs, Value rhs, Compute compute = Compute::full);
  Value update(Value target, Value patch, int64_t axis, const Dim& start);
  Value map(Function function, ArrayRef<Value> operands);
  Value convert(Value input, DType dtype);
  Value broadcast(Value input, const Shape& shape);
  Value reshape(Value input, const Shape& shape);
  Value transpose(Value input, const Axes& permutation);
  Value slice(Value input, int64_t axis, const Dim& start, const Dim& length, int64_t step = 1);
  Value concat(ArrayRef<Value> parts, int64_t axis);

private:
  OpBuilder& builder_;
  mlir::Location location_;
};

/// `fill` gets the body's arguments, and returns what it yields.
ScanOp create_scan(OpBuilder& builder, mlir::Location location, ArrayRef<Value> operands, int64_t carried,
                   bool reverse, function_ref<SmallVector<Value>(mlir::ValueRange)> fill);

/// Adds an empty entry to the end of the module, and gives a builder for its ops.
OpBuilder begin_entry(ModuleOp module, mlir::Location location, StringRef name);

/// Adds a copy of the entry, which has no role, to the end of its module.
EntryOp clone_entry(EntryOp entry, StringRef name);

/// Erases the block's pure ops whose results are unused.
void erase_dead_ops(mlir::Block& block);

/// Puts `replacement(size)` for each run-time size in the types and attributes of the op, and of all within
/// it.
void replace_sizes(Operation* op, function_ref<Dim(const fh::Symbol&)> replacement);

/// Makes a kernel of copies of `ops`, which are in order, and launches it at the builder's place.
/// A result that is not among the ops is copied. The ops and their uses stay as they are.
LaunchOp launch_as_kernel(OpBuilder& builder, mlir::SymbolTable& symbols, ArrayRef<Operation*> ops,
                          ArrayRef<Value> results);

} // namespace fhc
