// The ops of the fh dialect. What each tensor op computes is stated with its rule in dsl/fh/core/rules.h.

include "compiler/ir/interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Fh_Op<string mnemonic, list<Trait> traits = []> : Op<Fh_Dialect, mnemonic, traits>;

defvar InModule = HasParent<"::mlir::ModuleOp">;
defvar InEntry = HasParent<"EntryOp">;
defvar UsesSymbol = DeclareOpInterfaceMethods<SymbolUserOpInterface>;
defvar IsView = DeclareOpInterfaceMethods<Fh_View>; // views.cpp has the index maps
defvar ComputeType = DefaultValuedAttr<Fh_ComputeAttr, "::fhc::Compute::full">;

// OptionalAttr would hand out an optional reference.
def Fh_OptionalDimAttr : Attr<Fh_DimAttr.predicate, "an extent"> {
  let storageType = Fh_DimAttr.storageType;
  let returnType = storageType;
  let convertFromStorage = "$_self";
  let isOptional = 1;
}

//===--- What a model consists of ---===//

def Fh_ParameterOp : Fh_Op<"parameter", [Symbol, InModule]> {
  let summary = "a weight, with the type that a checkpoint gives it";
  let description = [{
    Once it has a `packed` type it is read as that, and the entry named by `packer` makes it so.
    One that an entry writes is trained: it has a copy in the state, which starts from the weight.
    One with a `format` is rows of bytes that stand for a tensor of `shape`, and only `dequantize` reads it.
    An `adapter` belongs to LoRA, and a checkpoint may lack it.

    One with `sources` is folded: no checkpoint has it, and its packer computes it from the stored forms of those.
    A source that is `dropped` has no place in the weights, since only such packers read it. `unfolded_offset` is
    where a parameter would lie if nothing were folded.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Fh_Tensor>:$type,
                       DefaultValuedStrAttr<StrAttr, "constant">:$fill, OptionalAttr<F64Attr>:$center,
                       OptionalAttr<F64Attr>:$spread, OptionalAttr<TypeAttrOf<Fh_Tensor>>:$packed,
                       OptionalAttr<StrAttr>:$packer, OptionalAttr<Fh_IntAttr>:$offset,
                       OptionalAttr<Fh_IntAttr>:$state_offset, OptionalAttr<StrAttr>:$format,
                       OptionalAttr<DenseI64ArrayAttr>:$shape, UnitAttr:$adapter,
                       OptionalAttr<FlatSymbolRefArrayAttr>:$sources, UnitAttr:$dropped,
                       OptionalAttr<Fh_IntAttr>:$unfolded_offset);
  let assemblyFormat = "$sym_name `:` $type attr-dict";
  let extraClassDeclaration = [{
    ::mlir::Type getStoredType() { return getPacked().value_or(getType()); }
    /// The type as a checkpoint lists it: f32 for a quantized one.
    ::fh::Type getListedType();
  }];
}

def Fh_StateOp : Fh_Op<"state", [Symbol, InModule]> {
  let summary = "a tensor that outlives calls";
  let description = [{
    State that is `per_sequence` holds what a language model knows of one text, and each slot has its own. If it has
    a `token_axis` it is a cache, in which the tokens lie in order along that axis and never change.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Fh_Tensor>:$type, OptionalAttr<Fh_IntAttr>:$offset,
                       UnitAttr:$per_sequence, OptionalAttr<Fh_IntAttr>:$token_axis);
  let assemblyFormat = "$sym_name `:` $type attr-dict";
}

def Fh_EntryOp : Fh_Op<"entry", [InModule, IsolatedFromAbove, NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "a function of the inputs and the old state";
  let description = [{
    `sizes` lists its run-time sizes. A call is refused unless needed <= available for each pair in
    `size_checks`, and the input's elements are below the limit for each pair in `index_checks`.

    An entry with `narrowed` sizes is a variant of the entry of that name, for calls in which each of those is
    from 1 to `limit`.
    A `packer` is not offered to callers. One that is `differentiated` holds a backward pass.

    An entry with a `slot` works on the state of the slot that this size names. One with `sequences` works on
    that many slots, in its loops over sequences.
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<ArrayAttr>:$sizes, OptionalAttr<ArrayAttr>:$size_checks,
                       OptionalAttr<ArrayAttr>:$index_checks, OptionalAttr<StrArrayAttr>:$narrowed,
                       DefaultValuedAttr<Fh_IntAttr, "1">:$limit, UnitAttr:$packer,
                       OptionalAttr<Fh_IntAttr>:$arena_bytes, UnitAttr:$differentiated,
                       DefaultValuedAttr<Fh_RoleAttr, "::fhc::Role::none">:$role,
                       Fh_OptionalDimAttr:$slot, Fh_OptionalDimAttr:$sequences);
  let regions = (region SizedRegion<1>:$region);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name), [{
    $_state.addAttribute("name", $_builder.getStringAttr(name));
    $_state.addRegion()->emplaceBlock();
  }]>];
  let assemblyFormat = "$name attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    bool isVariant() { return getNarrowed().has_value(); }
    ::llvm::SmallVector<::llvm::StringRef> getNarrowedSizes();
    /// Says which calls a variant serves: "T = 1", or "T <= 16".
    std::string getCondition();
  }];
}

def Fh_InputOp : Fh_Op<"input", [InEntry]> {
  let arguments = (ins StrAttr:$name, OptionalAttr<Fh_PlaceAttr>:$place);
  let results = (outs Fh_Tensor:$result);
  let assemblyFormat = "$name attr-dict `:` qualified(type($result))";
}

def Fh_OutputOp : Fh_Op<"output", [InEntry]> {
  let arguments = (ins StrAttr:$name, Fh_Tensor:$value);
  let assemblyFormat = "$name `,` $value attr-dict `:` qualified(type($value))";
}

def Fh_ReadOp : Fh_Op<"read", [Pure, InEntry, UsesSymbol]> {
  let summary = "a parameter, or state as it was before the call";
  let arguments = (ins FlatSymbolRefAttr:$variable, OptionalAttr<Fh_PlaceAttr>:$place);
  let results = (outs Fh_Tensor:$result);
  let assemblyFormat = "$variable attr-dict `:` qualified(type($result))";
}

def Fh_WriteOp : Fh_Op<"write", [InEntry, UsesSymbol]> {
  let summary = "gives state or a parameter its value for after the call";
  let arguments = (ins FlatSymbolRefAttr:$variable, Fh_Tensor:$value);
  let assemblyFormat = "$variable `,` $value attr-dict `:` qualified(type($value))";
}

//===--- Kernels, which fusion makes ---===//

def Fh_KernelOp : Fh_Op<"kernel", [Symbol, InModule, IsolatedFromAbove, SingleBlock]> {
  let summary = "ops that become one loop nest, and of which only the yielded are stored";
  let description = [{
    A `single_threaded` kernel is launched in a loop that has a `batch`, where one thread runs all of it.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, UnitAttr:$single_threaded);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYielded() { return getBody()->getTerminator()->getOperands(); }
  }];
}

def Fh_YieldOp : Fh_Op<"yield", [Pure, Terminator, ParentOneOf<["KernelOp", "ScanOp", "LoopOp", "CustomGradientOp",
                                                             "AttentionOp", "AttentionGradOp"]>]> {
  let arguments = (ins Variadic<Fh_Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` qualified(type($values))";
}

def Fh_LaunchOp : Fh_Op<"launch", [ParentOneOf<["EntryOp", "LoopOp"]>, UsesSymbol]> {
  let description = [{
    For `fhc explain`, `why_apart` says for each argument why the kernel that makes it is not this one, and
    `note` says why the launch exists at all.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Fh_Tensor>:$arguments,
                       OptionalAttr<TypedArrayAttrBase<Fh_PlaceAttr, "a place for each result">>:$places,
                       OptionalAttr<StrArrayAttr>:$why_apart, OptionalAttr<StrAttr>:$note);
  let results = (outs Variadic<Fh_Tensor>:$results);
  let assemblyFormat = "$kernel `(` $arguments `)` attr-dict `:` functional-type($arguments, $results)";
}

//===--- Tensor ops ---===//

// `rule` is an expression for the result's type, or throws why there is none.
class Fh_TensorOp<string mnemonic, string rule, list<Trait> traits = []> : Fh_Op<mnemonic, [Pure] # traits> {
  let results = (outs Fh_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, $result)";
  let hasVerifier = 1;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() {
      using namespace ::fh;
      return verify_rule(*this, [&](const List<Type>& in, const Type& out) -> Type {
        (void)in, (void)out;
        return }] # rule # [{;
      });
    }
  }];
}

def Fh_ConstantOp : Fh_TensorOp<"constant", "rules::constant(::llvm::isa<::mlir::FloatAttr>(getValue()), out.dtype)"> {
  let summary = "a number, which is rounded to the result's type";
  let arguments = (ins AnyAttrOf<[F64Attr, I64Attr]>:$value);
  let assemblyFormat = "`(` $value `)` attr-dict `:` qualified(type($result))";
}

def Fh_DenseOp : Fh_TensorOp<"dense",
    "rules::dense(::llvm::isa<::mlir::DenseF64ArrayAttr>(getValues()), out.dtype, getCount())"> {
  let summary = "a vector of numbers, which are rounded to the result's type and lie beside the code";
  let arguments = (ins AnyAttrOf<[DenseF64ArrayAttr, DenseI64ArrayAttr]>:$values);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let extraClassDeclaration = [{
    int64_t getCount() { return ::llvm::cast<::mlir::DenseArrayAttr>(getValues()).size(); }
    /// Gives one number, as a `constant` holds it.
    ::mlir::Attribute getNumber(int64_t position);
  }];
}

def Fh_SizeOp : Fh_TensorOp<"size", "{i64, {}}"> {
  let summary = "a run-time size as a number";
  let arguments = (ins Fh_DimAttr:$value);
  let assemblyFormat = "`(` qualified($value) `)` attr-dict `:` qualified(type($result))";
}

def Fh_IotaOp : Fh_TensorOp<"iota", "{i32, {out.extent(0)}}"> {
  let summary = "0, 1, 2, ...";
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Fh_MapOp : Fh_TensorOp<"map", "rules::map(getFunction(), in)"> {
  let summary = "an element-wise function";
  let arguments = (ins Fh_FunctionAttr:$function, Variadic<Fh_Tensor>:$inputs);
  let assemblyFormat = "$function $inputs attr-dict `:` functional-type($inputs, $result)";
}

def Fh_ConvertOp : Fh_TensorOp<"convert", "{out.dtype, in[0].shape}"> {
  let arguments = (ins Fh_Tensor:$input);
}

def Fh_BroadcastOp : Fh_TensorOp<"broadcast", "rules::broadcast(in[0], out.shape)", [IsView]> {
  let arguments = (ins Fh_Tensor:$input);
}

def Fh_ReshapeOp : Fh_TensorOp<"reshape", "rules::reshape(in[0], out.shape)", [IsView]> {
  let arguments = (ins Fh_Tensor:$input);
}

def Fh_TransposeOp : Fh_TensorOp<"transpose", "rules::transpose(in[0], to_axes(getPermutation()))", [IsView]> {
  let arguments = (ins Fh_Tensor:$input, DenseI64ArrayAttr:$permutation);
}

def Fh_SliceOp : Fh_TensorOp<"slice",
    "rules::slice(in[0], getAxis(), getStart(), out.extent(getAxis()), getStep())", [IsView]> {
  let arguments = (ins Fh_Tensor:$input, Fh_IntAttr:$axis, Fh_DimAttr:$start, Fh_IntAttr:$step);
}

def Fh_WindowOp : Fh_TensorOp<"window",
    "rules::window(in[0], getAxis(), getSize(), getStride(), getDilation())", [IsView]> {
  let arguments = (ins Fh_Tensor:$input, Fh_IntAttr:$axis, Fh_IntAttr:$size, Fh_IntAttr:$stride,
                       Fh_IntAttr:$dilation);
}

def Fh_UnpackOp : Fh_TensorOp<"unpack", "rules::unpack(in[0], out.extent(0))", [IsView]> {
  let summary = "the matrix that a packed parameter stands for";
  let arguments = (ins Fh_Tensor:$input);
}

def Fh_DequantizeOp : Fh_TensorOp<"dequantize", "dequantized(*this, in[0], out)"> {
  let summary = "the matrix that rows of blocks stand for; with a `panel_width`, after they are interleaved";
  let arguments = (ins Fh_Tensor:$input, StrAttr:$format, OptionalAttr<Fh_IntAttr>:$panel_width);
}

def Fh_InterleaveOp : Fh_TensorOp<"interleave", "interleaved(*this, in[0])", [Fh_Hero]> {
  let summary = "rows of blocks, sorted into the panels that interleaving.h describes";
  let arguments = (ins Fh_Tensor:$input, StrAttr:$format, Fh_IntAttr:$panel_width);
}

def Fh_ConcatOp : Fh_TensorOp<"concat", "rules::concat(in, getAxis())"> {
  let arguments = (ins Variadic<Fh_Tensor>:$inputs, Fh_IntAttr:$axis);
}

def Fh_UpdateOp : Fh_TensorOp<"update", "rules::update(in[0], in[1], getAxis(), getStart())", [Fh_InPlace]> {
  let arguments = (ins Fh_Tensor:$target, Fh_Tensor:$patch, Fh_IntAttr:$axis, Fh_DimAttr:$start);
}

def Fh_GatherOp : Fh_TensorOp<"gather", "rules::gather(in[0], in[1], getAxis(), getBatchRank())"> {
  let summary = "elements at computed positions, which are clamped into range";
  let arguments = (ins Fh_Tensor:$input, Fh_Tensor:$indices, Fh_IntAttr:$axis, Fh_IntAttr:$batch_rank);
}

def Fh_ScatterOp : Fh_TensorOp<"scatter",
    "rules::scatter(in[0], in[1], in[2], getAxis(), getBatchRank(), getAccumulate())", [Fh_Hero, Fh_InPlace]> {
  let summary = "writes or adds at computed positions, which are clamped into range, in row-major order";
  let arguments = (ins Fh_Tensor:$target, Fh_Tensor:$indices, Fh_Tensor:$updates, Fh_IntAttr:$axis,
                       Fh_IntAttr:$batch_rank, UnitAttr:$accumulate);
  let extraClassDeclaration = [{
    ::llvm::SmallVector<unsigned> getSummedOperands() {
      return getAccumulate() ? ::llvm::SmallVector<unsigned>{2} : ::llvm::SmallVector<unsigned>();
    }
  }];
}

def Fh_ReduceOp : Fh_TensorOp<"reduce", "rules::reduce(getFunction(), in[0], to_axes(getAxes()))"> {
  let summary = "a sum, maximum or minimum; of no elements it is 0, the lowest or the highest value";
  let arguments = (ins Fh_FunctionAttr:$function, Fh_Tensor:$input, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$function $input attr-dict `:` functional-type($input, $result)";
}

def Fh_CumsumOp : Fh_TensorOp<"cumsum", "rules::cumsum(in[0], getAxis())", [Fh_Hero]> {
  let arguments = (ins Fh_Tensor:$input, Fh_IntAttr:$axis);
  let extraClassDeclaration = [{
    std::optional<int64_t> getLineAxis() { return getAxis(); }
    ::llvm::SmallVector<unsigned> getSummedOperands() { return {0}; }
  }];
}

def Fh_TopKOp : Fh_TensorOp<"top_k", "rules::top_k(in[0], out.extent(-1).value())", [Fh_Hero]> {
  let arguments = (ins Fh_Tensor:$input);
  let extraClassDeclaration = [{
    std::optional<int64_t> getLineAxis() { return getType().getValue().rank() - 1; }
    ::llvm::SmallVector<std::pair<::fh::Dim, ::fh::Dim>, 0> getSizeChecks() {
      return {{getType().getValue().shape.back(), getInput().getType().getValue().shape.back()}};
    }
  }];
}

def Fh_ContractOp : Fh_TensorOp<"contract", "rules::contract(in[0], in[1])", [Fh_Hero]> {
  let description = [{
    A batched GEMM whose operands both have K last: result[b, m, n] = the sum over k of lhs[b, m, k] rhs[b, n, k].
  }];
  let arguments = (ins Fh_Tensor:$lhs, Fh_Tensor:$rhs, ComputeType:$compute);
  let extraClassDeclaration = [{
    ::llvm::SmallVector<unsigned> getSummedOperands() { return {0}; }
  }];
}

// `options` are, in this order: the mask if there is one, the sinks if `has_sinks`, and the region's terms.
class Fh_AttentionBase<string mnemonic, list<Trait> traits = []>
    : Fh_Op<mnemonic, [Pure, Fh_Hero, IsolatedFromAbove] # traits> {
  dag attributes = (ins UnitAttr:$causal, DefaultValuedAttr<Fh_IntAttr, "0">:$window, OptionalAttr<F64Attr>:$scale,
                        UnitAttr:$has_sinks, ComputeType:$compute);
  let regions = (region MaxSizedRegion<1>:$region);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results) ($region^)?";
  code accessors = [{
    /// Gives the block that modifies a score, or null.
    ::mlir::Block* getModifier() { return getRegion().empty() ? nullptr : &getRegion().front(); }
    ::mlir::OperandRange getTerms() {
      return getOptions().take_back(getModifier() ? getModifier()->getNumArguments() - 1 : 0);
    }
    ::mlir::Value getSinks() { return getHasSinks() ? getOptions().drop_back(getTerms().size()).back() : nullptr; }
    ::mlir::Value getMask() {
      return getOptions().size() > getTerms().size() + getHasSinks() ? getOptions().front() : nullptr;
    }
  }];
}

def Fh_AttentionOp : Fh_AttentionBase<"attention"> {
  let summary = "softmax(modified(scale * Q K^T), masked) V; the scale is by default 1 / sqrt(D)";
  let description = [{
    The region is FlexAttention's score modifier: element-wise ops on scalars, from a score and the same element
    of each term to the new score. A term has the shape of the scores, and is never stored if it is a function of
    positions. Gemma's capping is `50 tanh(score / 50)`, with two terms that are constants.

    A sink is one more score for each head, whose value is zero.

    `first_position` is the place of the first key in a longer text. It changes only the order of the sums, which a
    generator can then make the same for every part of that text.
  }];
  let arguments = !con((ins Fh_Tensor:$queries, Fh_Tensor:$keys, Fh_Tensor:$values, Variadic<Fh_Tensor>:$options),
                       attributes, (ins Fh_OptionalDimAttr:$first_position));
  let results = (outs Fh_Tensor:$result);
  let hasRegionVerifier = 1;
  let extraClassDeclaration = accessors # [{
    ::llvm::SmallVector<unsigned> getSummedOperands() { return {0, 2}; }
  }];
}

def Fh_AttentionGradOp : Fh_AttentionBase<"attention_grad", [AllTypesMatch<["queries", "d_queries"]>,
    AllTypesMatch<["keys", "d_keys"]>, AllTypesMatch<["values", "d_values"]>, AllTypesMatch<["output", "d_output"]>]> {
  let summary = "the gradients of attention, from its output and that one's gradient";
  let description = [{
    Its region yields the new score, and then the slope of that in the old one.
  }];
  let arguments = !con((ins Fh_Tensor:$queries, Fh_Tensor:$keys, Fh_Tensor:$values, Fh_Tensor:$output,
                            Fh_Tensor:$d_output, Variadic<Fh_Tensor>:$options), attributes);
  let results = (outs Fh_Tensor:$d_queries, Fh_Tensor:$d_keys, Fh_Tensor:$d_values);
  let extraClassDeclaration = accessors;
}

def Fh_BarrierOp : Fh_TensorOp<"optimization_barrier", "in[0]", [IsView]> {
  let summary = "its operand, hidden from common subexpression elimination";
  let description = [{
    Ops that use the result are not merged with equal ops that use the operand. Rematerialisation needs that.
  }];
  let arguments = (ins Fh_Tensor:$input);
}

def Fh_NameOp : Fh_TensorOp<"name", "in[0]"> {
  let summary = "marks its operand with the name that the model gave it; nothing uses the result";
  let arguments = (ins Fh_Tensor:$input, StrAttr:$name);
}

//===--- Loops. Their bodies may use any value from outside. ---===//

class Fh_OpWithBody<string mnemonic> : Fh_Op<mnemonic, [Pure, SingleBlock]> {
  let results = (outs Variadic<Fh_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYielded() { return getBody()->getTerminator()->getOperands(); }
  }];
}

def Fh_ScanOp : Fh_OpWithBody<"scan"> {
  let summary = "runs its body along the first axis of the operands that follow the carried ones";
  let arguments = (ins Variadic<Fh_Tensor>:$inputs, Fh_IntAttr:$carried, UnitAttr:$reverse);
}

def Fh_LoopOp : Fh_OpWithBody<"loop"> {
  let summary = "runs its body `count` times, with the size `index` counting from 0";
  let description = [{
    There is a result for each carried operand. Any further operands list what the body takes from outside.

    With a `batch`, each iteration takes a `block` of its items: the most that this size can be, or what remains.
    The items are the samples of a training step, or the tiles of a scan's state, which come in blocks of 1. An
    iteration only updates its own part of what is carried, so threads may run iterations side by side.

    With a `first_sequence`, each iteration takes the next sequence of the call. All sizes are then that sequence's,
    and carried state is that of its slot. Such iterations may run side by side if they have a `history`, which is
    the number of earlier tokens that each may have to read.
  }];
  let arguments = (ins Variadic<Fh_Tensor>:$inputs, Fh_DimAttr:$count, Fh_DimAttr:$index,
                       OptionalAttr<TypedArrayAttrBase<Fh_PlaceAttr, "a place for each result">>:$places,
                       Fh_OptionalDimAttr:$batch, Fh_OptionalDimAttr:$block,
                       OptionalAttr<Fh_IntAttr>:$private_bytes, Fh_OptionalDimAttr:$first_sequence,
                       Fh_OptionalDimAttr:$history);
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$carried, "const ::fh::Dim&":$count, "const ::fh::Dim&":$index), [{
    build($_builder, $_state, carried.getTypes(), carried, count, index, {}, {}, {}, {}, {}, {});
  }]>];
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYielded() { return getBody()->getTerminator()->getOperands(); }
    bool isParallel() { return getBatch() || getHistory(); }
  }];
}

def Fh_UndefinedOp : Fh_Op<"undefined", [Fh_Hero]> {
  let summary = "room for a tensor that a loop will fill";
  let results = (outs Res<Fh_Tensor, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

//===--- Requests to the pass that differentiates, which leaves none of them ---===//

def Fh_GradOp : Fh_Op<"grad", [Pure]> {
  let arguments = (ins Fh_Tensor:$loss, Variadic<Fh_Tensor>:$variables);
  let results = (outs Variadic<Fh_Tensor>:$results);
  let assemblyFormat = "$loss `,` $variables attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Fh_StopGradientOp : Fh_TensorOp<"stop_gradient", "in[0]"> {
  let arguments = (ins Fh_Tensor:$input);
}

def Fh_RecomputeOp : Fh_TensorOp<"recompute", "in[0]"> {
  let summary = "`output`, which a backward pass computes again from `input`";
  let arguments = (ins Fh_Tensor:$output, Fh_Tensor:$input);
}

def Fh_CustomGradientOp : Fh_OpWithBody<"custom_gradient"> {
  let summary = "its first operand; the body takes that one's gradient and yields those of the others";
  let arguments = (ins Variadic<Fh_Tensor>:$inputs);
}
