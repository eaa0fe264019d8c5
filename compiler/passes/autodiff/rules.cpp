// The gradients of the primitives that move or combine elements. `g` is the gradient of the result.
#include "compiler/ir/properties.h"
#include "compiler/passes/autodiff/backward.h"
#include "compiler/passes/autodiff/expert_sums.h"
#include "compiler/passes/autodiff/expression.h"

#include <llvm/ADT/TypeSwitch.h>

namespace fhc {
namespace {

using namespace formula;
using Step = Backward::Step;

/// The gradient of windows is a sum of at most this many shifted tensors. If they overlap more, it is a
/// scatter.
constexpr int64_t max_summed_shifts = 16;

Value scatter_into_zeros(GraphBuilder& graph, const fh::Type& type, Value indices, Value updates,
                         int64_t axis, int64_t batch_rank = 0) {
  const fh::Type wide{widened(type.dtype), type.shape};
  return graph.convert(graph.create<ScatterOp>(wide, graph.zeros(wide), indices,
                                               graph.convert(updates, wide.dtype), axis, batch_rank, true),
                       type.dtype);
}

Value reversed(GraphBuilder& graph, Value x, int64_t axis) {
  return graph.slice(x, axis, shape_of(x)[axis] - 1, shape_of(x)[axis], -1);
}

void rule(ConvertOp op, Step& s, Value g) {
  s.give(0, [&] { return s.graph.convert(g, type_of(op.getInput()).dtype); });
}

void rule(BarrierOp /*unused*/, Step& s, Value g) {
  s.give(0, [&] { return g; });
}
void rule(RecomputeOp /*unused*/, Step& s, Value g) {
  s.give(0, [&] { return g; });
}

void rule(ReshapeOp op, Step& s, Value g) {
  s.give(0, [&] { return s.graph.reshape(g, shape_of(op.getInput())); });
}

void rule(BroadcastOp op, Step& s, Value g) {
  const fh::Type& input = type_of(op.getInput());
  const int64_t added = type_of(op).rank() - input.rank();
  Axes repeated;
  for (const int64_t axis : long_axes(shape_of(op), 0, type_of(op).rank()))
    if (axis < added || input.shape[axis - added] == 1) repeated.push_back(axis);
  s.give(0, [&] {
    const Value sums = s.graph.reduce(Function::add, s.graph.convert(g, widened(input.dtype)), repeated);
    return s.graph.convert(s.graph.reshape(sums, input.shape), input.dtype);
  });
}

void rule(TransposeOp op, Step& s, Value g) {
  s.give(0, [&] { return s.graph.transpose(g, inverse_permutation(op.getPermutation())); });
}

void rule(SliceOp op, Step& s, Value g) {
  const int64_t axis = op.getAxis();
  const Dim& length = shape_of(op)[axis];
  if (op.getStep() == 1) return s.give_part(axis, op.getStart(), g);
  if (op.getStep() == -1) return s.give_part(axis, op.getStart() + 1 - length, reversed(s.graph, g, axis));
  s.give(0, [&] {
    return scatter_into_zeros(s.graph, type_of(op.getInput()),
                              s.graph.range(op.getStart(), length, op.getStep()), g, axis);
  });
}

/// Taps that lie within one stride of each other never meet, so they go back together, as one reshaped
/// tensor. With a size of 3 and a stride of 2, the taps a b c of each window give (a b a b ...) and (c 0 c 0
/// ...), two places later. Pooling without overlap thus needs no sum at all.
void give_shifted_taps(WindowOp op, Step& s, Value g, const Axes& taps_after_axis, int64_t together) {
  const int64_t axis = op.getAxis();
  const int64_t stride = op.getStride();
  const Value taps = s.graph.transpose(g, taps_after_axis);
  const Dim& count = shape_of(op)[axis];
  for (int64_t first = 0; first < op.getSize(); first += together) {
    const int64_t taken = std::min<int64_t>(together, op.getSize() - first);
    Value part = s.graph.slice(taps, axis + 1, first, taken);
    if (taken < stride)
      part = s.graph.concat({part, s.graph.zeros(type_of(part).with_extent(axis + 1, stride - taken))},
                            axis + 1);
    part = s.graph.reshape(part, type_of(op.getInput()).with_extent(axis, count * stride).shape);
    s.give_part(axis, first * op.getDilation(), s.graph.slice(part, axis, 0, ((count - 1) * stride) + taken));
  }
}

void rule(WindowOp op, Step& s, Value g) {
  const int64_t axis = op.getAxis();
  const Shape& shape = shape_of(op);
  const int64_t last = std::ssize(shape) - 1;
  Axes order;
  for (int64_t i = 0; i < last; ++i) order.push_back(i);
  order.insert(order.begin() + axis + 1, last);
  const int64_t together = op.getDilation() == 1 ? op.getStride() : 1;
  // If a call can have no window, the last one has no place at which to end.
  if (op.getSize() <= max_summed_shifts * together && (op.getStride() == 1 || shape[axis].min() > 0))
    return give_shifted_taps(op, s, g, order, together);
  const Shape pairs = {shape[axis], op.getSize()};
  const Value starts = s.graph.reshape(s.graph.range(0, shape[axis], op.getStride()), {shape[axis], 1});
  const Value within = s.graph.range(0, op.getSize(), op.getDilation());
  const Value indices =
      s.graph.map(Function::add, {s.graph.broadcast(starts, pairs), s.graph.broadcast(within, pairs)});
  s.give(0, [&] {
    return scatter_into_zeros(s.graph, type_of(op.getInput()), indices, s.graph.transpose(g, order), axis);
  });
}

void rule(ConcatOp op, Step& s, Value g) {
  Dim start = 0;
  for (const auto [i, part] : llvm::enumerate(op.getInputs())) {
    const Dim& length = shape_of(part)[op.getAxis()];
    s.give(i, [&] { return s.graph.slice(g, op.getAxis(), start, length); });
    start = start + length;
  }
}

void rule(UpdateOp op, Step& s, Value g) {
  const fh::Type& patch = type_of(op.getPatch());
  s.give(0, [&] { return s.graph.update(g, s.graph.zeros(patch), op.getAxis(), op.getStart()); });
  s.give(1, [&] { return s.graph.slice(g, op.getAxis(), op.getStart(), patch.shape[op.getAxis()]); });
}

void rule(GatherOp op, Step& s, Value g) {
  s.give(0, [&] {
    if (const Value sums = sum_by_expert(s.graph, op, g)) return sums;
    return scatter_into_zeros(s.graph, type_of(op.getInput()), op.getIndices(), g, op.getAxis(),
                              op.getBatchRank());
  });
}

void rule(ScatterOp op, Step& s, Value g) {
  const Shape& updated = shape_of(op.getUpdates());
  const auto put = [&](Value target, Value updates) {
    return s.graph.create<ScatterOp>(type_of(target), target, op.getIndices(), updates, op.getAxis(),
                                     op.getBatchRank(), false);
  };
  const auto take = [&](Value source) {
    const fh::Type type{type_of(source).dtype, updated};
    return Expression{
        &s.graph, s.graph.create<GatherOp>(type, source, op.getIndices(), op.getAxis(), op.getBatchRank())};
  };
  s.give(0, [&] { return op.getAccumulate() ? g : put(g, s.graph.zeros(type_of(op.getUpdates()))); });
  s.give(2, [&] {
    if (op.getAccumulate()) return take(g);
    // Of the updates to one place only the last counts. Scattering their numbers shows which one that is.
    const Expression numbers{&s.graph, s.graph.reshape(s.graph.range(0, element_count(updated)), updated)};
    return where(eq(take(put(s.graph.zeros({DType::i32, shape_of(op)}), numbers)), numbers), take(g), 0.0);
  });
}

void rule(ReduceOp op, Step& s, Value g) {
  const auto spread = [&](Value x) {
    return Expression{&s.graph, s.graph.broadcast(x, shape_of(op.getInput()))};
  };
  s.give(0, [&] {
    if (op.getFunction() == Function::add) return spread(g);
    // Ties share equally.
    const Expression is_extreme = eq(spread(op), Expression{&s.graph, op.getInput()});
    const Value ties =
        s.graph.reduce(Function::add, s.graph.convert(is_extreme, type_of(op).dtype), to_axes(op.getAxes()));
    return where(is_extreme, spread(s.graph.map(Function::div, {g, ties})), 0.0);
  });
}

void rule(CumsumOp op, Step& s, Value g) {
  const int64_t axis = op.getAxis();
  s.give(0, [&] {
    return reversed(s.graph, s.graph.create<CumsumOp>(type_of(op), reversed(s.graph, g, axis), axis), axis);
  });
}

void rule(ContractOp op, Step& s, Value g) {
  const int64_t batch_rank = type_of(op.getRhs()).rank() - 2;
  const auto columns_first = [&](Value x) {
    const Shape& shape = shape_of(x);
    const Dim rows = element_count(subshape(shape, batch_rank, std::ssize(shape) - 1));
    return s.graph.swap_axes(s.graph.reshape(x, joined(subshape(shape, 0, batch_rank), {rows, shape.back()})),
                             -1, -2);
  };
  s.give(1, [&] {
    const Value left = columns_first(g);
    return s.graph.contract(left, columns_first(op.getLhs()));
  });
  s.give(0, [&] { return s.graph.contract(g, s.graph.swap_axes(op.getRhs(), -1, -2)); });
}

void rule(AttentionOp op, Step& s, Value /*unused*/) { differentiate_attention(op, s); }

void rule(CustomGradientOp op, Step& s, Value g) {
  mlir::IRMapping mapping;
  mapping.map(op.getBody()->getArgument(0), g);
  for (Operation& inner : op.getBody()->without_terminator()) s.builder.clone(inner, mapping);
  for (const auto [i, gradient] : llvm::enumerate(op.getYielded()))
    s.give(i + 1, [&] { return mapping.lookupOrDefault(gradient); });
}

} // namespace

llvm::LogicalResult apply_rule(Operation* op, Backward::Step& step) {
  return llvm::TypeSwitch<Operation*, llvm::LogicalResult>(op)
      .Case([&](MapOp map) { return differentiate_map(map, step), mlir::success(); })
      .Case([&](ScanOp scan) { return differentiate_scan(scan, step); })
      .Case<ConvertOp, BarrierOp, RecomputeOp, ReshapeOp, BroadcastOp, TransposeOp, SliceOp, WindowOp,
            ConcatOp, UpdateOp, GatherOp, ScatterOp, ReduceOp, CumsumOp, ContractOp, AttentionOp,
            CustomGradientOp>([&](auto typed) {
        // A sum of products mixes the zeros of a branch not taken with everything else.
        if (is_hero(op)) step.is_masked = false;
        return rule(typed, step, step.gradients[0]), mlir::success();
      })
      .Default([](Operation* other) -> llvm::LogicalResult {
        return mlir::emitError(other->getLoc(), "grad: there is no gradient rule for ")
               << other->getName().stripDialect();
      });
}

} // namespace fhc
