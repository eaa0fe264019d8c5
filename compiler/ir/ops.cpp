// The verifiers of the dialect's ops.
#include "compiler/ir/dialect.h"

namespace fhc {
namespace {

using llvm::LogicalResult;
using Rule = function_ref<fh::Type(const fh::List<fh::Type>& operands, const fh::Type& declared)>;

LogicalResult verify_rule(Operation* op, Rule rule) {
  fh::List<fh::Type> operands;
  for (const Value operand : op->getOperands()) operands.push_back(type_of(operand));
  const fh::Type& declared = type_of(op->getResult(0));
  try {
    const fh::Type inferred = rule(operands, declared);
    fh::require(inferred == declared, "the result must be ", inferred, ", but is declared as ", declared);
    return mlir::success();
  } catch (const fh::ModelError& error) {
    return op->emitError(error.what());
  }
}

} // namespace

LogicalResult ReadOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  Operation* variable = symbols.lookupNearestSymbolFrom(*this, getVariableAttr());
  mlir::Type stored;
  if (auto parameter = llvm::dyn_cast_if_present<ParameterOp>(variable)) stored = parameter.getStoredType();
  if (auto state = llvm::dyn_cast_if_present<StateOp>(variable)) stored = state.getType();
  if (stored != getType()) return emitOpError("names no parameter or state of the type ") << getType();
  return mlir::success();
}

LogicalResult WriteOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  auto state = symbols.lookupNearestSymbolFrom<StateOp>(*this, getVariableAttr());
  if (!state || state.getType() != getValue().getType())
    return emitOpError("names no state of the type ") << getValue().getType();
  return mlir::success();
}

LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel || !llvm::equal(kernel.getBody()->getArgumentTypes(), getOperandTypes()) ||
      !llvm::equal(kernel.getYielded().getTypes(), getResultTypes()))
    return emitOpError("names no kernel with these argument and result types");
  return mlir::success();
}

} // namespace fhc

#define GET_OP_CLASSES
#include "compiler/ir/op-defs.inc"
