// The verifiers of the dialect's ops.
#include "compiler/ir/interleaving.h"

#include <llvm/ADT/StringExtras.h>

namespace fhc {
namespace {

using llvm::LogicalResult;
using Rule = function_ref<fh::Type(const fh::List<fh::Type>& operands, const fh::Type& declared)>;

LogicalResult guarded(Operation* op, function_ref<void()> check) {
  try {
    check();
    return mlir::success();
  } catch (const fh::ModelError& error) {
    return op->emitError(error.what());
  }
}

template <typename Types>
void require_declared(std::string_view what, const Types& inferred, const Types& declared) {
  fh::require(inferred == declared, what, " must be ", inferred, ", but is declared as ", declared);
}

LogicalResult verify_rule(Operation* op, Rule rule) {
  const fh::Type& declared = type_of(op->getResult(0));
  return guarded(
      op, [&] { require_declared("the result", rule(types_of(op->getOperands()), declared), declared); });
}

LogicalResult verify_variable(Operation* op, mlir::SymbolTableCollection& symbols,
                              mlir::FlatSymbolRefAttr name, mlir::Type type) {
  Operation* variable = symbols.lookupNearestSymbolFrom(op, name);
  mlir::Type stored;
  if (auto parameter = llvm::dyn_cast_if_present<ParameterOp>(variable)) stored = parameter.getStoredType();
  if (auto state = llvm::dyn_cast_if_present<StateOp>(variable)) stored = state.getType();
  if (stored != type) return op->emitOpError("names no parameter or state of the type ") << type;
  return mlir::success();
}

fh::Type dequantized(DequantizeOp op, const fh::Type& input, const fh::Type& declared) {
  const Interleaving layout(format_of(op.getFormat()));
  fh::require(declared.rank() == 2 && is_float(declared.dtype), "dequantize: cannot give ", declared);
  if (const std::optional<int64_t> width = op.getPanelWidth())
    require_declared("the input", layout.panels(declared.shape, *width), input);
  else
    return {widened(declared.dtype),
            fh::rules::dequantize(input, layout.format, declared.extent(1).value()).shape};
  return declared;
}

fh::Type interleaved(InterleaveOp op, const fh::Type& rows) {
  const Interleaving layout(format_of(op.getFormat()));
  const Format& format = layout.format;
  const int64_t row_length = (rows.extent(-1).value() - format.header_bytes) / format.bytes * format.values;
  return layout.panels(fh::rules::dequantize(rows, format, row_length).shape, op.getPanelWidth());
}

void verify_modifier(AttentionOp op) {
  const fh::Type scores = fh::rules::attention_scores(type_of(op.getQueries()), type_of(op.getKeys()));
  const fh::List<fh::Type> score = {fh::Type{scores.dtype, {}}};
  fh::List<fh::Type> arguments = score;
  for (const Value term : op.getTerms()) {
    require_declared("the shape of a term", scores.shape, shape_of(term));
    arguments.push_back({type_of(term).dtype, {}});
  }
  mlir::Block& modifier = *op.getModifier();
  require_declared("the region's input", arguments, types_of(modifier.getArguments()));
  require_declared("the region's result", score, types_of(modifier.getTerminator()->getOperands()));
  fh::require(llvm::all_of(modifier, llvm::IsaPred<MapOp, ConvertOp, ConstantOp, YieldOp>),
              "attention: the region may have only element-wise ops");
}

} // namespace

fh::Type ParameterOp::getListedType() {
  if (!getShapeAttr()) return type_of(getType());
  fh::Type listed{DType::f32, {}};
  for (const int64_t extent : getShapeAttr().asArrayRef()) listed.shape.push_back(extent);
  return listed;
}

SmallVector<StringRef> EntryOp::getNarrowedSizes() {
  if (!isVariant()) return {};
  return llvm::to_vector(getNarrowedAttr().getAsValueRange<mlir::StringAttr>());
}

std::string EntryOp::getCondition() {
  if (!isVariant()) return {};
  return llvm::join(getNarrowedSizes(), " = ") + (getLimit() == 1 ? " = " : " <= ") +
         std::to_string(getLimit());
}

mlir::Attribute DenseOp::getNumber(int64_t position) {
  mlir::Builder builder(getContext());
  if (auto reals = dyn_cast<mlir::DenseF64ArrayAttr>(getValues()))
    return builder.getF64FloatAttr(reals[position]);
  return builder.getI64IntegerAttr(cast<mlir::DenseI64ArrayAttr>(getValues())[position]);
}

LogicalResult ReadOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  return verify_variable(*this, symbols, getVariableAttr(), getType());
}

LogicalResult WriteOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  return verify_variable(*this, symbols, getVariableAttr(), getValue().getType());
}

LogicalResult GradOp::verify() {
  return guarded(*this, [&] {
    require_declared("the result", fh::rules::grad(types_of(getOperands())), types_of(getResults()));
  });
}

LogicalResult ScanOp::verifyRegions() {
  return guarded(*this, [&] {
    const fh::List<fh::Type> operands = types_of(getInputs());
    require_declared("the body's input", fh::rules::scan_arguments(operands, getCarried()),
                     types_of(getBody()->getArguments()));
    require_declared("the result", fh::rules::scan(operands, getCarried(), types_of(getYielded())),
                     types_of(getResults()));
  });
}

LogicalResult AttentionOp::verifyRegions() {
  return guarded(*this, [&] {
    const size_t terms = getModifier() != nullptr ? getModifier()->getNumArguments() - 1 : 0;
    const size_t others = getOptions().size() - terms;
    fh::require(terms <= getOptions().size() && others - getHasSinks() <= 1,
                "attention: the operands do not match the sinks and the region");
    const fh::Type& queries = type_of(getQueries());
    const fh::Type* mask = getMask() ? &type_of(getMask()) : nullptr;
    require_declared("the result",
                     fh::rules::attention(queries, type_of(getKeys()), type_of(getValues()), mask,
                                          getCausal(), getWindow()),
                     type_of(getResult()));
    if (getSinks()) require_declared("the sinks", fh::rules::attention_sinks(queries), type_of(getSinks()));
    if (getModifier() != nullptr) verify_modifier(*this);
  });
}

LogicalResult LoopOp::verifyRegions() {
  return guarded(*this, [&] {
    const fh::List<fh::Type> carried = types_of(getInputs().take_front(getNumResults()));
    require_declared("the body's input", carried, types_of(getBody()->getArguments()));
    require_declared("the body's result", carried, types_of(getYielded()));
    require_declared("the result", carried, types_of(getResults()));
  });
}

LogicalResult CustomGradientOp::verifyRegions() {
  return guarded(*this, [&] {
    const fh::List<fh::Type> result = {
        fh::rules::custom_gradient(types_of(getInputs()), types_of(getYielded()))};
    require_declared("the body's input", result, types_of(getBody()->getArguments()));
    require_declared("the result", result, types_of(getResults()));
  });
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
