// Algebraic simplification, with common subexpression and dead code elimination (CSE, DCE): x * 1 becomes x.
// Each rule returns a simpler value that equals its op's result, or null.
#include "compiler/analysis/operands.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

namespace fhc {
namespace {

bool is_splat_of(Value value, double number) {
  const mlir::Attribute splat = splat_of(value);
  if (auto real = llvm::dyn_cast_if_present<mlir::FloatAttr>(splat))
    return real.getValue().isExactlyValue(number);
  return splat && static_cast<double>(cast<mlir::IntegerAttr>(splat).getInt()) == number;
}

Value simpler(GraphBuilder& graph, SizeOp op) {
  if (!op.getValue().is_static()) return {};
  return graph.constant(mlir::Builder(op).getI64IntegerAttr(op.getValue().constant()), DType::i64);
}

Value simpler(GraphBuilder& graph, ConvertOp op) {
  const DType from = type_of(op.getInput()).dtype;
  const DType to = type_of(op).dtype;
  if (from == to) return op.getInput();
  if (auto inner = op.getInput().getDefiningOp<ConvertOp>()) {
    const DType first = type_of(inner.getInput()).dtype;
    // A float becomes an integer by saturating, and an integer by wrapping.
    if (is_exact_conversion(first, from) && is_float(first) == is_float(from))
      return graph.convert(inner.getInput(), to);
  }
  if (auto broadcast = op.getInput().getDefiningOp<BroadcastOp>())
    return graph.broadcast(graph.convert(broadcast.getInput(), to), shape_of(op));

  auto integer = llvm::dyn_cast_if_present<mlir::IntegerAttr>(splat_of(op.getInput()));
  if (!integer || !llvm::isInt<32>(integer.getInt())) return {};
  if (is_float(to))
    return graph.constant(mlir::Builder(op).getF64FloatAttr(static_cast<double>(integer.getInt())), to);
  return to == DType::i32 || to == DType::i64 ? graph.constant(integer, to) : Value();
}

/// A function of repeated values is computed once and then repeated.
Value map_before_broadcast(GraphBuilder& graph, MapOp op) {
  const Shape& full = shape_of(op);
  Shape needed(full.size(), 1);
  int64_t rank = 0;
  SmallVector<Value> operands;
  for (const Value input : op.getInputs()) {
    auto broadcast = input.getDefiningOp<BroadcastOp>();
    if (!broadcast) return {};
    const fh::Type& type = type_of(operands.emplace_back(broadcast.getInput()));
    rank = std::max(rank, type.rank());
    for (int64_t back = 1; back <= type.rank(); ++back)
      if (type.extent(-back) != 1) needed[full.size() - back] = type.extent(-back);
  }
  needed = subshape(needed, std::ssize(full) - rank, std::ssize(full));
  if (needed == full) return {};
  for (Value& operand : operands) operand = graph.broadcast(operand, needed);
  return graph.broadcast(graph.map(op.getFunction(), operands), full);
}

/// `clamp` is spelled for its gradient, as where(x >= low, x, max(x, low)). Against a bound that is a number,
/// where(x < low, low, x) is the same, and takes one instruction.
Value clamp_to_number(GraphBuilder& graph, MapOp select) {
  const Value x = select.getInputs()[1];
  auto test = select.getInputs()[0].getDefiningOp<MapOp>();
  auto extreme = select.getInputs()[2].getDefiningOp<MapOp>();
  if (!test || !extreme || test.getFunction() != Function::le || extreme.getInputs()[0] != x) return {};
  const bool is_floor = extreme.getFunction() == Function::max;
  if (!is_floor && extreme.getFunction() != Function::min) return {};
  const Value bound = extreme.getInputs()[1];
  const auto number = llvm::dyn_cast_if_present<mlir::FloatAttr>(splat_of(bound));
  if (!number || number.getValue().isNaN() || test.getInputs()[is_floor ? 1 : 0] != x ||
      splat_of(test.getInputs()[is_floor ? 0 : 1]) != number)
    return {};
  const Value is_beyond =
      is_floor ? graph.map(Function::lt, {x, bound}) : graph.map(Function::lt, {bound, x});
  return graph.map(Function::select, {is_beyond, bound, x});
}

Value simpler(GraphBuilder& graph, MapOp op) {
  const Value left = op.getInputs().front();
  const Value right = op.getInputs().back();
  const Function function = op.getFunction();
  if (function == Function::select && splat_of(left)) return op.getInputs()[is_splat_of(left, 0) ? 2 : 1];
  if (const Value clamped = function == Function::select ? clamp_to_number(graph, op) : Value())
    return clamped;
  // For floats, -0 + 0 is not -0.
  const bool exact_sum = function == Function::add && !is_float(type_of(op).dtype);
  if ((function == Function::mul && is_splat_of(left, 1)) || (exact_sum && is_splat_of(left, 0)))
    return right;
  if ((function == Function::mul || function == Function::div || function == Function::pow) &&
      is_splat_of(right, 1))
    return left;
  if ((exact_sum || function == Function::sub) && is_splat_of(right, 0)) return left;
  if (function == Function::pow && is_splat_of(right, 2)) return graph.map(Function::mul, {left, left});
  return map_before_broadcast(graph, op);
}

Value simpler(GraphBuilder& graph, BroadcastOp op) {
  if (auto inner = op.getInput().getDefiningOp<BroadcastOp>())
    return graph.broadcast(inner.getInput(), shape_of(op));
  // A scalar stays a broadcast, so that it is still known as a splat.
  if (type_of(op.getInput()).rank() > 0 &&
      element_count(shape_of(op.getInput())) == element_count(shape_of(op)))
    return graph.reshape(op.getInput(), shape_of(op));
  return op.getInput().getType() == op.getType() ? op.getInput() : Value();
}

/// A variable is widened after it is rearranged, so that those views can meet the ones that packing adds.
ConvertOp widened_variable(Value value) {
  auto convert = value.getDefiningOp<ConvertOp>();
  if (!convert || !is_widening(convert)) return {};
  Operation* source = convert.getInput().getDefiningOp();
  while (llvm::isa_and_present<ReshapeOp, TransposeOp>(source))
    source = source->getOperand(0).getDefiningOp();
  return llvm::isa_and_present<ReadOp>(source) ? convert : ConvertOp();
}

Value simpler(GraphBuilder& graph, ReshapeOp op) {
  if (ConvertOp inner = widened_variable(op.getInput()))
    return graph.convert(graph.reshape(inner.getInput(), shape_of(op)), type_of(op).dtype);
  if (auto inner = op.getInput().getDefiningOp<ReshapeOp>())
    return graph.reshape(inner.getInput(), shape_of(op));
  return op.getInput().getType() == op.getType() ? op.getInput() : Value();
}

/// Rewrites reshape(transpose(x)) as transpose(reshape(x)), if the axes that are merged are neighbours in
/// `x`. It gives the new shape of `x` and the new permutation.
std::optional<std::pair<Shape, Axes>> reshape_first(ReshapeOp reshape, TransposeOp transpose) {
  const Shape& source = shape_of(transpose.getInput());
  const Shape& result = shape_of(reshape);
  SmallVector<AxisGroup> groups = axis_groups(shape_of(transpose), result);
  for (AxisGroup& group : groups) {
    for (int64_t& axis : group.from) axis = transpose.getPermutation()[axis];
    if (group.from.empty() || group.from != long_axes(source, group.from[0], group.from.back() + 1))
      return std::nullopt;
  }
  llvm::sort(groups, [](const AxisGroup& a, const AxisGroup& b) { return a.from[0] < b.from[0]; });
  Axes order;
  for (int64_t axis = 0; axis < std::ssize(result); ++axis)
    if (result[axis] == 1) order.push_back(axis);
  for (const AxisGroup& group : groups) order = joined(order, group.to);
  if (order.size() != result.size()) return std::nullopt;
  return {{extents(result, order), inverse_permutation(order)}};
}

/// Exporters put reshapes between transposes that undo each other, as in the keys of attention.
Value cancel_across_reshape(GraphBuilder& graph, TransposeOp op) {
  auto reshape = op.getInput().getDefiningOp<ReshapeOp>();
  auto inner = reshape ? reshape.getInput().getDefiningOp<TransposeOp>() : TransposeOp();
  const auto swapped = inner ? reshape_first(reshape, inner) : std::nullopt;
  if (!swapped) return {};
  Axes permutation = to_axes(op.getPermutation());
  for (int64_t& axis : permutation) axis = swapped->second[axis];
  const auto is_long = [&](int64_t axis) { return swapped->first[axis] != 1; };
  if (llvm::is_sorted(llvm::filter_to_vector(permutation, is_long)))
    return graph.reshape(inner.getInput(), shape_of(op));
  auto first = inner.getInput().getDefiningOp<ReshapeOp>();
  if (!first || !first.getInput().getDefiningOp<TransposeOp>()) return {};
  return graph.transpose(graph.reshape(first.getInput(), swapped->first), permutation);
}

Value simpler(GraphBuilder& graph, TransposeOp op) {
  Axes permutation = to_axes(op.getPermutation());
  if (ConvertOp inner = widened_variable(op.getInput()))
    return graph.convert(graph.transpose(inner.getInput(), permutation), type_of(op).dtype);
  if (auto inner = op.getInput().getDefiningOp<TransposeOp>()) {
    for (int64_t& axis : permutation) axis = inner.getPermutation()[axis];
    return graph.transpose(inner.getInput(), permutation);
  }
  const auto is_long = [&](int64_t axis) { return shape_of(op.getInput())[axis] != 1; };
  const bool moves_nothing = llvm::is_sorted(llvm::filter_to_vector(permutation, is_long));
  return moves_nothing ? graph.reshape(op.getInput(), shape_of(op)) : cancel_across_reshape(graph, op);
}

Value simpler(GraphBuilder& graph, SliceOp op) {
  if (op.getInput().getType() == op.getType() && op.getStart() == 0 && op.getStep() == 1)
    return op.getInput();
  if (auto gather = op.getInput().getDefiningOp<GatherOp>();
      gather && picks_matrices(gather) && op.getAxis() < type_of(gather.getIndices()).rank()) {
    const Value indices = graph.slice(gather.getIndices(), op.getAxis(), op.getStart(),
                                      shape_of(op)[op.getAxis()], op.getStep());
    return graph.create<GatherOp>(type_of(op), gather.getInput(), indices, 0, 0);
  }
  auto inner = op.getInput().getDefiningOp<SliceOp>();
  if (!inner || inner.getAxis() != op.getAxis()) return {};
  return graph.slice(inner.getInput(), op.getAxis(), inner.getStart() + (op.getStart() * inner.getStep()),
                     shape_of(op)[op.getAxis()], op.getStep() * inner.getStep());
}

/// An image whose few channels have been moved last is padded as it lies, in planes. Its rows are long enough
/// for vectors, whereas a padded copy would have to be made and read a pixel at a time.
Value pad_before_transpose(GraphBuilder& graph, ConcatOp op) {
  constexpr int64_t max_planes = 4;
  const auto padded = llvm::filter_to_vector(op.getInputs(), [](Value part) { return !splat_of(part); });
  auto transpose = padded.size() == 1 ? padded[0].getDefiningOp<TransposeOp>() : TransposeOp();
  const int64_t last = type_of(op).rank() - 1;
  if (!transpose || op.getAxis() == last || shape_of(op).back().max() > max_planes ||
      transpose.getPermutation().back() == last)
    return {};
  const Axes inverse = inverse_permutation(transpose.getPermutation());
  // A transpose of the transpose would match this rule again, before the two had cancelled.
  const auto parts = llvm::map_to_vector(op.getInputs(), [&](Value part) -> Value {
    return part == padded[0] ? transpose.getInput() : graph.transpose(part, inverse);
  });
  return graph.transpose(graph.concat(parts, transpose.getPermutation()[op.getAxis()]),
                         to_axes(transpose.getPermutation()));
}

Value simpler(GraphBuilder& graph, ConcatOp op) {
  const SmallVector<Value> parts =
      llvm::filter_to_vector(op.getInputs(), [&](Value part) { return shape_of(part)[op.getAxis()] != 0; });
  if (parts.empty()) return op.getInputs().front();
  return parts.size() == 1 || parts.size() < op.getInputs().size() ? graph.concat(parts, op.getAxis())
                                                                   : pad_before_transpose(graph, op);
}

Value simpler(GraphBuilder& /*unused*/, UpdateOp op) {
  return op.getPatch().getType() == op.getType() ? op.getPatch() : Value();
}

Value simpler(GraphBuilder& /*unused*/, ReduceOp op) {
  return op.getInput().getType() == op.getType() ? op.getInput() : Value();
}

/// A mask that hides nothing and adds nothing is left out.
Value simpler(GraphBuilder& graph, AttentionOp op) {
  const Value mask = op.getMask();
  if (!mask || op.getModifier() != nullptr ||
      !is_splat_of(mask, type_of(mask).dtype == DType::boolean ? 1 : 0))
    return {};
  SmallVector<Value> operands = op.getOperands();
  operands.erase(operands.begin() + op.getOptions().getBeginOperandIndex());
  return graph.create<AttentionOp>(type_of(op), operands, op->getAttrs());
}

/// Any view of one repeated number is that number repeated.
Value simpler_view(GraphBuilder& graph, Operation* op) {
  if (!is_view(op) || isa<BroadcastOp>(op)) return {};
  Value source = op->getOperand(0);
  if (auto broadcast = source.getDefiningOp<BroadcastOp>()) source = broadcast.getInput();
  return type_of(source).rank() == 0 ? graph.broadcast(source, shape_of(op->getResult(0))) : Value();
}

struct Simplify : mlir::RewritePattern {
  explicit Simplify(mlir::MLIRContext* context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  llvm::LogicalResult matchAndRewrite(Operation* op, mlir::PatternRewriter& rewriter) const override {
    GraphBuilder graph(rewriter, op->getLoc());
    Value replacement = simpler_view(graph, op);
    if (!replacement)
      replacement =
          llvm::TypeSwitch<Operation*, Value>(op)
              .Case<SizeOp, ConvertOp, MapOp, BroadcastOp, ReshapeOp, TransposeOp, SliceOp, ConcatOp,
                    UpdateOp, ReduceOp, AttentionOp>([&](auto typed) { return simpler(graph, typed); })
              .Default(Value());
    if (!replacement) return mlir::failure();
    rewriter.replaceOp(op, replacement);
    return mlir::success();
  }
};

} // namespace

void simplify(ModuleOp module) {
  mlir::RewritePatternSet rules(module.getContext());
  rules.add<Simplify>(module.getContext());
  const mlir::FrozenRewritePatternSet frozen(std::move(rules));
  auto config = mlir::GreedyRewriteConfig().setUseTopDownTraversal().enableFolding(false);
  for (EntryOp entry : module.getOps<EntryOp>()) {
    // Rules that undid each other would never end. Stopping short only leaves the entry less simple.
    constexpr int64_t rewrites_per_op = 16;
    int64_t ops = 0;
    entry.walk([&](Operation*) { ++ops; });
    config.setMaxNumRewrites(rewrites_per_op * ops);
    (void)mlir::applyPatternsGreedily(entry, frozen, config);
    mlir::IRRewriter rewriter(module.getContext());
    mlir::DominanceInfo dominance;
    mlir::eliminateCommonSubExpressions(rewriter, dominance, entry);
  }
}

} // namespace fhc
