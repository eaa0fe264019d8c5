// The fh dialect with its type and attributes.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Fh_Dialect : Dialect {
  let name = "fh";
  let cppNamespace = "::fhc";
  let summary = "Pure tensor programs with bounded run-time sizes";
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
}

class Fh_Parameter<string type> : AttrOrTypeParameter<type, ""> {
  let cppAccessorType = "const " # type # "&";
}

def Fh_Tensor : TypeDef<Fh_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "a tensor";
  let description = [{
    Extents are polynomials in run-time sizes, each of which carries its bounds:
    `!fh.tensor<f32[past(0, 4095) + T(1, 512), 64]>`.
  }];
  let parameters = (ins Fh_Parameter<"::fh::Type">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Fh_DimAttr : AttrDef<Fh_Dialect, "Dim"> {
  let mnemonic = "dim";
  let summary = "an extent or a position, such as `#fh.dim<T(1, 512) - 1>`";
  let parameters = (ins Fh_Parameter<"::fh::Dim">:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "const ::fh::Dim&";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::fhc::DimAttr::get($_builder.getContext(), $0)";
}

def Fh_PlaceAttr : AttrDef<Fh_Dialect, "Place"> {
  let mnemonic = "place";
  let summary = "where a tensor lies";
  let description = [{
    A byte offset in the "arena", the "state" or the "weights", or the number of an "input" or an "output".
    Within a loop over blocks of samples, it may be an offset in the "private" arena of each thread.
  }];
  let parameters = (ins StringRefParameter<>:$space, "int64_t":$at);
  let assemblyFormat = "`<` $space `,` $at `>`";
}

def Fh_FunctionAttr : Attr<
    And<[StrAttr.predicate,
         CPred<"::fh::function_named(::llvm::cast<::mlir::StringAttr>($_self).getValue()).has_value()">]>,
    "the name of an element-wise function"> {
  let storageType = "::mlir::StringAttr";
  let returnType = "::fh::Function";
  let valueType = NoneType;
  let convertFromStorage = "*::fh::function_named($_self.getValue())";
  let constBuilderCall = "$_builder.getStringAttr(::fh::info($0).name)";
}

// I64Attr reads as unsigned, which steps and axes are not.
def Fh_IntAttr : TypedSignlessIntegerAttrBase<I64, "int64_t", "a 64-bit integer"> {
  let convertFromStorage = "$_self.getInt()";
}
