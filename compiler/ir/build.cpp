#include "compiler/ir/build.h"

#include "compiler/ir/properties.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

StringRef kind_of_kernel(ArrayRef<Operation*> ops) {
  if (const auto* hero = llvm::find_if(ops, is_hero); hero != ops.end())
    return (*hero)->getName().stripDialect();
  if (llvm::any_of(ops, llvm::IsaPred<ReduceOp>)) return "reduce";
  return ops.empty() ? "copy" : "loop";
}

} // namespace

Value GraphBuilder::constant(mlir::Attribute number, DType dtype) {
  return ConstantOp::create(builder_, location_, type({dtype, {}}), number);
}

Value GraphBuilder::full(const fh::Type& type, double number) {
  mlir::Attribute value = builder_.getF64FloatAttr(number);
  if (!is_float(type.dtype)) value = builder_.getI64IntegerAttr(static_cast<int64_t>(number));
  return broadcast(constant(value, type.dtype), type.shape);
}

Value GraphBuilder::range(const Dim& start, const Dim& count, int64_t step) {
  const fh::Type list{DType::i32, {count}};
  const Value first = broadcast(convert(create<SizeOp>({DType::i64, {}}, start), DType::i32), list.shape);
  return map(Function::add,
             {first, map(Function::mul, {create<IotaOp>(list), full(list, static_cast<double>(step))})});
}

Value GraphBuilder::swap_axes(Value input, int64_t first, int64_t second) {
  const fh::Type& type = type_of(input);
  Axes permutation;
  for (int64_t axis = 0; axis < type.rank(); ++axis) permutation.push_back(axis);
  std::swap(permutation[type.axis(first)], permutation[type.axis(second)]);
  return transpose(input, permutation);
}

Value GraphBuilder::reduce(Function function, Value input, const Axes& axes) {
  if (axes.empty()) return input;
  return create<ReduceOp>(fh::rules::reduce(function, type_of(input), axes), function, input,
                          ArrayRef<int64_t>(axes));
}

Value GraphBuilder::contract(Value lhs, Value rhs, Compute compute) {
  return create<ContractOp>(fh::rules::contract(type_of(lhs), type_of(rhs)), lhs, rhs, compute);
}

Value GraphBuilder::update(Value target, Value patch, int64_t axis, const Dim& start) {
  return create<UpdateOp>(type_of(target), target, patch, axis, start);
}

Value GraphBuilder::map(Function function, ArrayRef<Value> operands) {
  return MapOp::create(builder_, location_, type(fh::rules::map(function, types_of(operands))), function,
                       operands);
}

Value GraphBuilder::convert(Value input, DType dtype) {
  if (type_of(input).dtype == dtype) return input;
  return ConvertOp::create(builder_, location_, type({dtype, shape_of(input)}), input);
}

Value GraphBuilder::broadcast(Value input, const Shape& shape) {
  if (shape_of(input) == shape) return input;
  return BroadcastOp::create(builder_, location_, type(fh::rules::broadcast(type_of(input), shape)), input);
}

Value GraphBuilder::reshape(Value input, const Shape& shape) {
  if (shape_of(input) == shape) return input;
  return ReshapeOp::create(builder_, location_, type(fh::rules::reshape(type_of(input), shape)), input);
}

Value GraphBuilder::transpose(Value input, const Axes& permutation) {
  if (llvm::is_sorted(permutation)) return input;
  return TransposeOp::create(builder_, location_, type(fh::rules::transpose(type_of(input), permutation)),
                             input, ArrayRef<int64_t>(permutation));
}

Value GraphBuilder::slice(Value input, int64_t axis, const Dim& start, const Dim& length, int64_t step) {
  return SliceOp::create(builder_, location_, type(type_of(input).with_extent(axis, length)), input, axis,
                         start, step);
}

Value GraphBuilder::concat(ArrayRef<Value> parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  return ConcatOp::create(builder_, location_, type(fh::rules::concat(types_of(parts), axis)), parts, axis);
}

ScanOp create_scan(OpBuilder& builder, mlir::Location location, ArrayRef<Value> operands, int64_t carried,
                   bool reverse, function_ref<SmallVector<Value>(mlir::ValueRange)> fill) {
  const GraphBuilder graph(builder, location);
  auto body = std::make_unique<mlir::Region>();
  mlir::Block& block = body->emplaceBlock();
  for (const fh::Type& type : fh::rules::scan_arguments(types_of(operands), carried))
    block.addArgument(graph.type(type), location);
  SmallVector<mlir::Type> results;
  {
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(&block);
    const YieldOp yield = YieldOp::create(builder, location, fill(block.getArguments()));
    for (const fh::Type& type : fh::rules::scan(types_of(operands), carried, types_of(yield->getOperands())))
      results.push_back(graph.type(type));
  }
  auto scan = ScanOp::create(builder, location, results, operands, carried, reverse);
  scan.getRegion().takeBody(*body);
  return scan;
}

OpBuilder begin_entry(ModuleOp module, mlir::Location location, StringRef name) {
  OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
  return OpBuilder::atBlockEnd(EntryOp::create(builder, location, name).getBody());
}

EntryOp clone_entry(EntryOp entry, StringRef name) {
  auto clone = cast<EntryOp>(OpBuilder::atBlockEnd(entry->getBlock()).clone(*entry));
  clone.setName(name);
  clone.setRole(Role::none);
  return clone;
}

void erase_dead_ops(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (mlir::isOpTriviallyDead(&op)) op.erase();
}

void replace_sizes(Operation* op, function_ref<Dim(const fh::Symbol&)> replacement) {
  const auto substitute = [&](const Dim& dim) {
    Dim result = dim.constant();
    for (const Dim::Term& term : dim.terms()) {
      Dim product = term.coefficient;
      for (const auto& [symbol, offset, divisor] : term.factors)
        product = product * ((replacement(symbol) + offset) / divisor);
      result = result + product;
    }
    return result;
  };
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](DimAttr dim) { return DimAttr::get(dim.getContext(), substitute(dim.getValue())); });
  replacer.addReplacement([&](TensorType tensor) {
    fh::Type type = tensor.getValue();
    for (Dim& extent : type.shape) extent = substitute(extent);
    return TensorType::get(tensor.getContext(), type);
  });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

LaunchOp launch_as_kernel(OpBuilder& builder, mlir::SymbolTable& symbols, ArrayRef<Operation*> ops,
                          ArrayRef<Value> results) {
  const mlir::Location location = results.front().getLoc();
  OpBuilder inside(builder.getContext());
  auto kernel = KernelOp::create(inside, location, kind_of_kernel(ops));
  symbols.insert(kernel);
  mlir::Block& body = kernel.getRegion().emplaceBlock();
  inside.setInsertionPointToEnd(&body);

  mlir::IRMapping mapping;
  SmallVector<Value> arguments;
  const auto pass_in = [&](Value value) {
    arguments.push_back(value);
    return body.addArgument(value.getType(), value.getLoc());
  };
  const auto within = [&](Value value) {
    if (!mapping.contains(value)) mapping.map(value, pass_in(value));
    return mapping.lookup(value);
  };
  for (Operation* op : ops) {
    SmallVector<Value> operands;
    // What is changed in place gets an argument of its own, so that the planner can pass a copy for it.
    for (mlir::OpOperand& operand : op->getOpOperands())
      operands.push_back(is_changed_in_place(operand) ? pass_in(operand.get()) : within(operand.get()));
    inside.clone(*op, mapping)->setOperands(operands);
  }
  YieldOp::create(inside, location, llvm::map_to_vector(results, within));
  auto launch = LaunchOp::create(builder, location, mlir::ValueRange(results).getTypes(), kernel.getSymName(),
                                 arguments, mlir::ArrayAttr(), mlir::ArrayAttr(), mlir::StringAttr());
  kernel.setSingleThreaded(runs_alone(launch));
  return launch;
}

} // namespace fhc
