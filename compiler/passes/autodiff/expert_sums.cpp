// The gradient of a mixture's weights, as a block-sparse matmul. Each row adds an outer product to the expert
// that it chose, and those products are far too many to store. So the rows are sorted into blocks of one
// expert each, which zeros fill up. One batched contraction sums within the blocks, and a scatter adds those.
//
// With blocks of 2, rows that choose the experts 1, 0, 1, 1 go to the slots 2, 0, 3, 4, and the blocks belong
// to the experts 0, 1, 1.
#include "compiler/passes/autodiff/expert_sums.h"

#include "compiler/analysis/operands.h"
#include "compiler/passes/autodiff/expression.h"

namespace fhc {
namespace {

using namespace formula;

/// Gives at least rows / block_rows, rounded up, in a form that sizes can express.
Dim blocks_for(const Dim& rows, int64_t block_rows) {
  if (rows.terms().size() == 1 && rows.constant() == 0) {
    const int64_t unit = rows.terms()[0].coefficient;
    if (unit >= block_rows) return rows / unit * llvm::divideCeilSigned(unit, block_rows);
    if (unit > 0 && rows.terms()[0].factors.size() == 1) return ceil_div(rows / unit, block_rows / unit);
  }
  return llvm::divideCeilSigned(rows.max(), block_rows);
}

struct ExpertSlots {
  Value rows;   ///< i32[blocks, block_rows]: the row in each slot, or -1
  Value owners; ///< i32[blocks]: the expert of each block
};

/// A counting sort, in which cumulative sums over a table of experts by rows do the counting.
ExpertSlots sort_into_slots(GraphBuilder& graph, Value choices, int64_t experts, int64_t block_rows) {
  const Dim rows = element_count(shape_of(choices));
  const Dim blocks = blocks_for(rows, block_rows) + experts;
  const auto of = [&](Value value) { return Expression{&graph, value}; };
  const auto across = [&](Value value, const Dim& columns) {
    return of(graph.broadcast(value, {experts, columns}));
  };
  const auto running = [&](Value value, int64_t axis) {
    return of(graph.create<CumsumOp>(type_of(value), value, axis));
  };
  const auto count = [&](Value flags) { return of(graph.convert(flags, DType::i32)); };
  const auto size = static_cast<double>(block_rows);

  const Expression clamped =
      apply(Function::min, {apply(Function::max, {of(choices), 0.0}), static_cast<double>(experts - 1)});
  const Expression is_chosen =
      count(eq(across(graph.reshape(graph.convert(clamped, DType::i32), {rows}), rows),
               across(graph.reshape(graph.range(0, experts), {experts, 1}), rows)));
  const Expression own_blocks = (of(graph.reduce(Function::add, is_chosen, {1})) + (size - 1)) / size;
  const Expression ends = running(own_blocks, 0);
  const Expression places = across((ends - own_blocks) * size, rows) + running(is_chosen, 1) - 1.0;
  const Value slots = graph.reshape(graph.reduce(Function::add, is_chosen * places, {0}), {rows});

  const fh::Type table{DType::i32, {blocks * block_rows}};
  const Value filled =
      graph.create<ScatterOp>(table, graph.full(table, -1), slots, graph.range(0, rows), 0, 0, false);
  const Value has_ended = apply(Function::le, {across(ends, blocks), across(graph.range(0, blocks), blocks)});
  return {graph.reshape(filled, {blocks, block_rows}),
          graph.reshape(graph.reduce(Function::add, count(has_ended), {0}), {blocks})};
}

/// Rearranges [batch..., lines, k] to [blocks, lines, block_rows * k].
Value in_slots(GraphBuilder& graph, Value operand, Value slot_rows, const Dim& rows) {
  const fh::Type& type = type_of(operand);
  const Shape& slots = shape_of(slot_rows);
  const Shape shape = {slots[0], slots[1], type.extent(-2), type.extent(-1)};
  const Value picked = graph.create<GatherOp>(
      {type.dtype, shape}, graph.reshape(operand, {rows, shape[2], shape[3]}), slot_rows, 0, 0);
  const Expression row{&graph, graph.broadcast(graph.reshape(slot_rows, {slots[0], slots[1], 1, 1}), shape)};
  const Value filled = where(row < 0.0, 0.0, Expression{&graph, picked});
  return graph.reshape(graph.swap_axes(filled, 1, 2), {slots[0], shape[2], slots[1] * shape[3]});
}

} // namespace

Value sum_by_expert(GraphBuilder& graph, GatherOp gather, Value g) {
  bool is_transposed = false;
  while (g.getDefiningOp() != nullptr &&
         (g.getDefiningOp<ConvertOp>() || swaps_last_axes(g.getDefiningOp()))) {
    is_transposed ^= swaps_last_axes(g.getDefiningOp());
    g = g.getDefiningOp()->getOperand(0);
  }
  auto product = g.getDefiningOp<ContractOp>();
  const Dim rows = element_count(shape_of(gather.getIndices()));
  if (!product || !picks_matrices(gather) || type_of(product.getRhs()).rank() != type_of(gather).rank() ||
      rows.min() < 1)
    return {};
  // An expert's average share fills two blocks, so that at most a third of all slots are empty.
  const int64_t experts = expert_count(gather);
  const int64_t block_rows = rows.max() / (2 * experts);
  if (block_rows < 2) return {};

  const ExpertSlots slots = sort_into_slots(graph, gather.getIndices(), experts, block_rows);
  Value left = in_slots(graph, product.getLhs(), slots.rows, rows);
  Value right = in_slots(graph, product.getRhs(), slots.rows, rows);
  if (is_transposed) std::swap(left, right);
  const fh::Type sums{type_of(product).dtype, shape_of(gather.getInput())};
  return graph.convert(
      graph.create<ScatterOp>(sums, graph.zeros(sums), slots.owners, graph.contract(left, right), 0, 0, true),
      type_of(gather).dtype);
}

} // namespace fhc
