// Creates tensor ops for the passes, with their result types from the shape rules.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

class GraphBuilder {
public:
  GraphBuilder(OpBuilder& builder, mlir::Location location) : builder_(builder), location_(location) {}

  TensorType type(const fh::Type& type) const { return TensorType::get(builder_.getContext(), type); }

  Value constant(mlir::Attribute number, DType dtype);
  Value zeros(const fh::Type& type);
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

/// Makes a kernel of copies of `ops`, which are in order, and launches it at the builder's place.
/// A result that is not among the ops is copied. The ops and their uses stay as they are.
LaunchOp launch_as_kernel(OpBuilder& builder, mlir::SymbolTable& symbols, ArrayRef<Operation*> ops,
                          ArrayRef<Value> results);

} // namespace fhc
