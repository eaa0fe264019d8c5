// The fh dialect with its type and attributes.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Fh_Dialect : Dialect {
  let name = "fh";
  let cppNamespace = "::fhc";
  let summary = "Pure tensor programs with bounded run-time sizes";
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;

  // These are spelled `fh.NAME`, and belong to no one op of the dialect. attributes.h reads and writes them.
  let discardableAttrs = (ins
    // The DSL puts these on the module.
    "::mlir::ArrayAttr":$settings,            // the keys that the model has asked for
    "::mlir::ArrayAttr":$tensor_rules,        // see compiler/import/cpp/parameters.h
    "::mlir::DictionaryAttr":$gguf_metadata,  // see compiler/import/cpp/gguf_spelling.h for these three
    "::mlir::DictionaryAttr":$gguf_names,
    "::mlir::DictionaryAttr":$gguf_supplied,
    // The compiler puts these on the module.
    "::mlir::ArrayAttr":$built_settings,      // see codegen/common/built_settings.h
    "::mlir::ArrayAttr":$options,             // each option of the build, as its key and its value if it has one
    "::mlir::UnitAttr":$gpu,                  // the passes are to choose for a GPU
    "::mlir::UnitAttr":$explain,              // the passes are to leave their reasons on the launches
    "::mlir::IntegerAttr":$weight_bytes,      // the size of the packed weights
    "::mlir::IntegerAttr":$unfolded_bytes,    // their size if nothing were folded
    "::mlir::IntegerAttr":$state_bytes,       // the size of the state
    "::mlir::IntegerAttr":$slots,             // the sequences that a language model holds, if there are several
    "::mlir::IntegerAttr":$slot_bytes,        // the size of each slot; the slots end the state
    // The DSL marks ops with these.
    "::mlir::DenseI64ArrayAttr":$call_stack,  // the calls in the model's source that led to the op
    "::mlir::UnitAttr":$counts_draws,         // an iota that numbers random draws
    "::mlir::UnitAttr":$counts_labels,        // the number of labels that a loss divides by
    "::mlir::UnitAttr":$optional,             // an input that is zeros if the caller leaves it out
    "::mlir::StringAttr":$element,            // the type that callers know an input or output by, if the dialect lacks it
    // These group launches and loops for a GPU; see compiler/analysis/launch_waves.h.
    "::mlir::IntegerAttr":$wave,              // equal for neighbours in one launch wave
    "::mlir::UnitAttr":$fused_with_previous,  // the launch belongs to the job of the one before it
    "::mlir::UnitAttr":$persistent,           // one launch runs all iterations of the loop
    // `fhc check` marks ops with these for its observer of the evaluator.
    "::mlir::IntegerAttr":$variable,          // the number of a variable that finite differences move
    "::mlir::UnitAttr":$held,                 // a value that finite differences hold constant
    "::mlir::UnitAttr":$watches_indices       // a gather or a scatter whose indices must not be clamped
  );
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
    Within a parallel loop, it may be an offset in the "private" arena of each iteration. A place in the first
    slot of the state stands for that place in the current slot.
  }];
  let parameters = (ins StringRefParameter<>:$space, "int64_t":$at);
  let assemblyFormat = "`<` $space `,` $at `>`";
}

def Fh_Compute : I32Enum<"Compute", "the type in which a hero multiplies", [
    I32EnumCase<"full", 0>, I32EnumCase<"tf32", 1>, I32EnumCase<"f16", 2>, I32EnumCase<"bf16", 3>,
    I32EnumCase<"int8", 4>, I32EnumCase<"int8_f16", 5>, I32EnumCase<"int8_row", 6>]> {
  let cppNamespace = "::fhc";
}

def Fh_ComputeAttr : EnumAttr<Fh_Dialect, Fh_Compute, "compute"> {
  let description = [{
    With `full`, products are as exact as the operands' own type, f32 or f64.

    `tf32`, `f16` and `bf16` are permissions: a generator may round the operands as far as to that type, and
    need not. The evaluator does not. Sums are in f32 in any case.

    `int8` is part of a contraction's meaning, which is dynamic quantization of activations. The right operand is
    a `dequantize`. Each 32 values along a row of the left one are first rounded to the nearest multiples of their
    largest magnitude / 127; if one is not finite, all become NaN. `int8_f16` adds the permission of `f16`.
    With `int8_row` a whole row has one such scale, and so has each row of the right operand.
  }];
  let assemblyFormat = "`<` $value `>`";
}

def Fh_Role : I32Enum<"Role", "what a program's commands call an entry for", [
    I32EnumCase<"none", 0>, I32EnumCase<"next_token", 1>, I32EnumCase<"all_tokens", 2>, I32EnumCase<"train", 3>,
    I32EnumCase<"evaluate", 4>, I32EnumCase<"predict", 5>, I32EnumCase<"form_of_next", 6>,
    I32EnumCase<"text_encoder", 7>, I32EnumCase<"source_encoder", 8>, I32EnumCase<"spectrogram", 9>,
    I32EnumCase<"prepare_image", 10>]> {
  let cppNamespace = "::fhc";
}

def Fh_RoleAttr : EnumAttr<Fh_Dialect, Fh_Role, "role"> {
  let description = [{
    The DSL declares the roles, in dsl/fh/model/roles.h. An entry that a pass adds has none, except for
    those that are derived from `next` and must give its bits.
  }];
  let assemblyFormat = "`<` $value `>`";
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
