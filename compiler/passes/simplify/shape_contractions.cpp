// Rewrites contractions into equal ones that suit the code generator better: by swapping the operands, and
// by split-K, which makes [64, 8192] x [64, 8192] a batch of 16 contractions over 512 each, and their sum.
#include "compiler/analysis/memory_order.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// The limits within which a long sum is done in parts, by split-K.
struct SplitKRule {
  int64_t max_k;
  int64_t min_parts;
  int64_t operand_share; ///< a part's operands are at least this many times as large as its results
};
constexpr SplitKRule for_threads{512, 3, 4};
/// A GPU needs far more tasks, and in a step of training it adds the parts beside other kernels.
constexpr SplitKRule for_multiprocessors{128, 4, 1};

/// Gives the left operand as [batch..., rows, K].
Value with_flat_rows(GraphBuilder& graph, ContractOp op) {
  const Shape& shape = shape_of(op.getLhs());
  const int64_t batch_rank = type_of(op.getRhs()).rank() - 2;
  const Dim rows = element_count(subshape(shape, batch_rank, std::ssize(shape) - 1));
  return graph.reshape(op.getLhs(), joined(subshape(shape, 0, batch_rank), {rows, shape.back()}));
}

void replace(ContractOp op, GraphBuilder& graph, Value equal) {
  op.replaceAllUsesWith(graph.reshape(equal, shape_of(op)));
  op.erase();
}

bool reads_packed_weight(ContractOp op) {
  const OperandStorage right = storage_of(op.getRhs());
  return right.is_whole() && right.is_packed();
}

bool reads_variable(ContractOp op) {
  const OperandStorage right = storage_of(op.getRhs());
  return right.is_whole() && right.buffer.getDefiningOp<ReadOp>();
}

/// Vectors run along a contraction's columns. If it is then transposed so that its rows come last, the
/// operands change sides, and the vectors can be stored as they are.
void orient(ContractOp op) {
  const Axes rows = long_axes(shape_of(op), type_of(op.getRhs()).rank() - 2, type_of(op).rank() - 1);
  if (rows.empty() || reads_packed_weight(op) || experts_of(op)) return;
  Value viewed = op;
  std::optional<int64_t> axis = rows.back();
  while (axis && viewed.hasOneUse() && isa<ReshapeOp, TransposeOp>(*viewed.user_begin())) {
    axis = follow_axis(*viewed.user_begin(), *axis);
    viewed = (*viewed.user_begin())->getResult(0);
  }
  if (!axis || axis != last_long_axis(shape_of(viewed)) || shape_of(op).back() == 1) return;

  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  replace(op, graph,
          graph.swap_axes(graph.contract(op.getRhs(), with_flat_rows(graph, op), op.getCompute()), -1, -2));
}

/// Split-K. A long sum into a small result, such as a weight's gradient, has too few tiles for the threads,
/// and each reads a sliver of every row of the operands. So it is done in parts of a fixed length, which are
/// then added.
void split_k(ContractOp op) {
  const fh::Type& right = type_of(op.getRhs());
  const Dim& k_extent = right.shape.back();
  const bool is_gpu_step = is_for_gpu(op) && op->getParentOfType<EntryOp>().getDifferentiated();
  const SplitKRule rule = is_gpu_step ? for_multiprocessors : for_threads;
  // A GPU's weights are not packed, and its kernels share out K themselves.
  const bool streams_weight = is_for_gpu(op) && reads_variable(op);
  if (right.rank() != 2 || k_extent.max() < rule.min_parts * rule.max_k || reads_packed_weight(op) ||
      streams_weight || runs_alone(op) || is_quantized(op) || (is_batch_invariant(op) && !is_for_gpu(op)))
    return;
  // K is `unit` times what can be rounded: a number, or one run-time size.
  const int64_t unit = k_extent.is_static() ? 1 : k_extent.terms()[0].coefficient;
  if (!k_extent.is_static() && (k_extent.terms().size() > 1 || k_extent.terms()[0].factors.size() > 1 ||
                                k_extent.constant() != 0 || unit < 1))
    return;
  const auto units_in_part =
      static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(1, rule.max_k / unit)));
  const int64_t part_k = unit * units_in_part;
  const Dim parts = ceil_div(k_extent / unit, units_in_part);

  // The partial results must be few beside the operands.
  const int64_t columns = right.shape[0].max();
  const int64_t results = element_count(shape_of(op)).max();
  if (results == 0 || rule.operand_share * results > part_k * (columns + (results / columns))) return;

  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  const auto in_parts = [&](Value matrix) {
    if (const Dim padding = (parts * part_k) - k_extent; padding != 0)
      matrix = graph.concat({matrix, graph.zeros(type_of(matrix).with_extent(1, padding))}, 1);
    return graph.swap_axes(graph.reshape(matrix, {shape_of(matrix)[0], parts, part_k}), 0, 1);
  };
  const Value left = in_parts(with_flat_rows(graph, op));
  replace(op, graph,
          graph.reduce(Function::add, graph.contract(left, in_parts(op.getRhs()), op.getCompute()), {0}));
}

/// A backward pass through a head sums along the rows of a packed weight, over a whole vocabulary. A block of
/// the left operand would then not fit into a CPU's cache, so the sum goes in parts. The rows that are left
/// over get a matmul of their own, since a padded weight would no longer be read as panels.
void split_along_packed_rows(ContractOp op) {
  constexpr int64_t part_k = 1024;
  constexpr int64_t min_parts = 8;
  const OperandStorage right = storage_of(op.getRhs());
  const Dim& k_extent = shape_of(op.getRhs()).back();
  if (is_for_gpu(op) || !reads_packed_weight(op) || right.layout != OperandLayout::strided ||
      type_of(op.getRhs()).rank() != 2 || k_extent.value() < min_parts * part_k)
    return;
  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  const int64_t parts = k_extent.value() / part_k;
  const auto in_parts = [&](Value matrix) {
    const Value most = graph.slice(matrix, 1, 0, parts * part_k);
    return graph.swap_axes(graph.reshape(most, {shape_of(matrix)[0], parts, part_k}), 0, 1);
  };
  const Value left = with_flat_rows(graph, op);
  const Value left_parts = in_parts(left);
  Value sum =
      graph.reduce(Function::add, graph.contract(left_parts, in_parts(op.getRhs()), op.getCompute()), {0});
  if (const int64_t rest = k_extent.value() % part_k; rest != 0) {
    const Value left_rest = graph.slice(left, 1, parts * part_k, rest);
    const Value last =
        graph.contract(left_rest, graph.slice(op.getRhs(), 1, parts * part_k, rest), op.getCompute());
    sum = graph.map(Function::add, {graph.reshape(sum, shape_of(last)), last});
  }
  replace(op, graph, sum);
}

} // namespace

void shape_contractions(ModuleOp module) {
  module.walk(orient);
  module.walk(split_k);
  module.walk(split_along_packed_rows);
}

} // namespace fhc
