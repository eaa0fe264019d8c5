// Raises attention that a graph spells out, as exporters do, to the op whose scores are never stored:
//
//     contract(softmax(contract(q, k) / 8 + mask), v)    becomes    attention(q, k, v, mask) {scale = 0.125}
//
// Element-wise ops on the scores other than a scale and a mask go into the op's region. The result differs
// only in rounding, and in that a query which sees no key gives zeros in place of NaN.
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// Wider heads gain nothing, and would not fit a GPU's tiles.
constexpr int64_t max_head_width = 256;
constexpr size_t max_score_ops = 6;

MapOp map_of(Value value, Function function) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getFunction() == function ? map : MapOp();
}

std::optional<double> real_splat(Value value) {
  const auto number = llvm::dyn_cast_if_present<mlir::FloatAttr>(splat_of(value));
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

/// The markers of names do not count, since they compute nothing.
bool has_readers(Value value, int64_t count) {
  return llvm::count_if(value.getUses(), [](mlir::OpOperand& use) { return !isa<NameOp>(use.getOwner()); }) ==
         count;
}

/// Whether `value` is a reduction of the rows of `source`, repeated along them.
bool is_row_statistic(Value value, Function function, Value source) {
  while (llvm::isa_and_present<BroadcastOp, StopGradientOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto reduce = value.getDefiningOp<ReduceOp>();
  return reduce && reduce.getFunction() == function && reduce.getInput() == source &&
         reduce.getAxes() == ArrayRef<int64_t>(type_of(source).rank() - 1);
}

/// Gives the operand of the softmax that `weights` is, or null. It looks through where(is_nan(w), 0, w).
Value softmax_operand(Value weights) {
  if (!has_readers(weights, 1)) return {};
  if (MapOp guard = map_of(weights, Function::select)) {
    weights = guard.getOperand(2);
    MapOp test = map_of(guard.getOperand(0), Function::ne);
    if (!test || test.getOperand(0) != weights || test.getOperand(1) != weights ||
        real_splat(guard.getOperand(1)) != 0)
      return {};
  }
  MapOp quotient = map_of(weights, Function::div);
  MapOp power = quotient ? map_of(quotient.getOperand(0), Function::exp) : MapOp();
  MapOp shifted = power ? map_of(power.getOperand(0), Function::sub) : MapOp();
  const bool matches = shifted && is_row_statistic(quotient.getOperand(1), Function::add, power) &&
                       is_row_statistic(shifted.getOperand(1), Function::max, shifted.getOperand(0));
  return matches && has_readers(shifted.getOperand(0), 2) ? shifted.getOperand(0) : Value();
}

bool is_matrix_by_matrix(ContractOp op) {
  return op && op.getCompute() == Compute::full && type_of(op.getRhs()).rank() == type_of(op.getLhs()).rank();
}

/// Looks for a contraction behind element-wise ops. `path` gets the operands that lead there, the last op's
/// first.
ContractOp product_behind(Value scores, SmallVector<mlir::OpOperand*>& path) {
  if (auto product = scores.getDefiningOp<ContractOp>(); is_matrix_by_matrix(product)) return product;
  auto map = scores.getDefiningOp<MapOp>();
  if (!map || path.size() == max_score_ops) return {};
  for (mlir::OpOperand& operand : map->getOpOperands()) {
    path.push_back(&operand);
    if (has_readers(operand.get(), 1))
      if (const ContractOp product = product_behind(operand.get(), path)) return product;
    path.pop_back();
  }
  return {};
}

/// Gives the positive constant by which the operand's op multiplies it, if that is what the op does.
std::optional<double> factor_on(mlir::OpOperand& operand) {
  auto map = cast<MapOp>(operand.getOwner());
  const bool divides = map.getFunction() == Function::div && operand.getOperandNumber() == 0;
  if (!divides && map.getFunction() != Function::mul) return std::nullopt;
  const double number = real_splat(map.getOperand(1 - operand.getOperandNumber())).value_or(0);
  if (number < 1e-6 || number > 1e6) return std::nullopt;
  return divides ? 1 / number : number;
}

class AttentionRaiser {
public:
  explicit AttentionRaiser(ContractOp mix) : mix_(mix), builder_(mix), graph_(builder_, mix.getLoc()) {}

  void raise() {
    const Value scores = is_matrix_by_matrix(mix_) ? softmax_operand(mix_.getLhs()) : Value();
    ContractOp product = scores ? product_behind(scores, path_) : ContractOp();
    const auto suits = [](const Dim& width) {
      return width.is_static() && width.value() > 0 && width.value() <= max_head_width;
    };
    if (!product || !suits(shape_of(product.getLhs()).back()) || !suits(shape_of(mix_).back())) return;

    for (; !path_.empty() && factor_on(*path_.back()); path_.pop_back())
      scale_ *= factor_on(*path_.back()).value_or(1);
    SmallVector<Value> operands;
    for (const Value heads : {unscaled(product.getLhs()), unscaled(product.getRhs()),
                              graph_.swap_axes(mix_.getRhs(), rank() - 2, rank() - 1)})
      operands.push_back(swap_heads(with_heads(heads)));
    if (const Value mask = take_mask()) operands.push_back(with_heads(mask));
    const fh::Type result = type_of(operands[0]).with_extent(-1, shape_of(mix_).back());
    auto attention =
        AttentionOp::create(builder_, mix_.getLoc(), mlir::TypeRange(graph_.type(result)), operands);
    attention.setScaleAttr(builder_.getF64FloatAttr(scale_));
    if (!path_.empty()) add_region(attention);
    mix_.replaceAllUsesWith(graph_.reshape(swap_heads(attention), shape_of(mix_)));
  }

private:
  int64_t rank() { return type_of(mix_).rank(); }

  /// The axis before the matrices counts the heads if its extent is fixed. Otherwise there is one head.
  Value with_heads(Value matrices) {
    Shape shape = shape_of(matrices);
    if (rank() < 3 || !shape[rank() - 3].is_static() || shape[rank() - 3] == 0)
      shape.insert(shape.end() - 2, Dim(1));
    return graph_.reshape(matrices, shape);
  }

  Value swap_heads(Value x) { return graph_.swap_axes(x, type_of(x).rank() - 3, type_of(x).rank() - 2); }

  /// Moves a constant factor of the queries or the keys into the scale, through any transposes.
  Value unscaled(Value x) {
    SmallVector<TransposeOp> transposes;
    for (; x.getDefiningOp<TransposeOp>(); x = transposes.back().getInput())
      transposes.push_back(x.getDefiningOp<TransposeOp>());
    x = take_factor(x);
    for (TransposeOp transpose : llvm::reverse(transposes))
      x = graph_.transpose(x, to_axes(transpose.getPermutation()));
    return x;
  }

  Value take_factor(Value x) {
    if (auto map = x.getDefiningOp<MapOp>())
      for (mlir::OpOperand& operand : map->getOpOperands())
        if (const std::optional<double> factor = factor_on(operand)) {
          scale_ *= *factor;
          return operand.get();
        }
    return x;
  }

  /// Takes the last op off the path if it applies a mask, and gives that.
  Value take_mask() {
    if (path_.empty()) return {};
    auto last = cast<MapOp>(path_.front()->getOwner());
    const unsigned place = path_.front()->getOperandNumber();
    Value mask;
    if (last.getFunction() == Function::add) mask = last.getOperand(1 - place);
    if (last.getFunction() == Function::select && place > 0 &&
        real_splat(last.getOperand(3 - place)) == -HUGE_VAL) {
      mask = last.getOperand(0);
      if (place == 2) mask = graph_.map(Function::eq, {mask, graph_.zeros(type_of(mask))});
    }
    if (mask) path_.erase(path_.begin());
    return mask;
  }

  void add_region(AttentionOp attention) {
    mlir::Block& block = attention.getRegion().emplaceBlock();
    const auto new_argument = [&](Value like) {
      return block.addArgument(graph_.type({type_of(like).dtype, {}}), like.getLoc());
    };
    OpBuilder within = OpBuilder::atBlockEnd(&block);
    Value score = new_argument(path_.back()->get());
    builder_.setInsertionPoint(attention);
    for (mlir::OpOperand* step : llvm::reverse(path_)) {
      SmallVector<Value> scalars;
      for (mlir::OpOperand& operand : step->getOwner()->getOpOperands()) {
        if (&operand != step) attention.getOptionsMutable().append(with_heads(operand.get()));
        scalars.push_back(&operand == step ? score : new_argument(operand.get()));
      }
      score = GraphBuilder(within, mix_.getLoc()).map(cast<MapOp>(step->getOwner()).getFunction(), scalars);
    }
    YieldOp::create(within, mix_.getLoc(), score);
    builder_.setInsertionPointAfter(attention);
  }

  ContractOp mix_;
  OpBuilder builder_;
  GraphBuilder graph_;
  SmallVector<mlir::OpOperand*> path_;
  double scale_ = 1;
};

} // namespace

void raise_attention(ModuleOp module) {
  for (EntryOp entry : module.getOps<EntryOp>()) {
    // The fused op has no second gradient, which an entry with two gradients may be asking for.
    int64_t gradients = 0;
    entry.walk([&](GradOp) { ++gradients; });
    if (gradients > 1) continue;
    entry.walk([](ContractOp op) {
      if (type_of(op).rank() < fh::rules::max_rank) AttentionRaiser(op).raise();
    });
  }
}

} // namespace fhc
