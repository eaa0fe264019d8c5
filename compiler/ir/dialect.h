// The fh dialect. Its ops are described in ops.td.
#pragma once

#include "compiler/ir/index_map.h"

#include <fh/core/rules.h>

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace fh {
llvm::hash_code hash_value(const Dim& dim);
llvm::hash_code hash_value(const Type& type);
} // namespace fh

namespace fhc {
/// The trait `Fh_InPlace` of interfaces.td.
template <typename Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): mlir::Op derives from its traits
class InPlace : public mlir::OpTrait::TraitBase<Op, InPlace> {};
} // namespace fhc

#include "compiler/ir/dialect-decls.inc"
#include "compiler/ir/enum-decls.inc"
#include "compiler/ir/op-interface-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/ir/typedef-decls.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/ir/attrdef-decls.inc"
#define GET_OP_CLASSES
#include "compiler/ir/op-decls.inc"

namespace fhc {

using fh::Axes;
using fh::Dim;
using fh::DType;
using fh::Function;
using fh::Shape;
using llvm::ArrayRef;
using llvm::cast;
using llvm::DenseMap;
using llvm::dyn_cast;
using llvm::function_ref;
using llvm::isa;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::ModuleOp;
using mlir::OpBuilder;
using mlir::Operation;
using mlir::Value;

inline const fh::Type& type_of(mlir::Type type) { return cast<TensorType>(type).getValue(); }
inline const fh::Type& type_of(Value value) { return type_of(value.getType()); }
inline const Shape& shape_of(Value value) { return type_of(value).shape; }
inline fh::List<fh::Type> types_of(mlir::ValueRange values) {
  fh::List<fh::Type> types;
  for (const Value value : values) types.push_back(type_of(value));
  return types;
}
inline Axes to_axes(ArrayRef<int64_t> axes) { return {axes.begin(), axes.end()}; }

} // namespace fhc
