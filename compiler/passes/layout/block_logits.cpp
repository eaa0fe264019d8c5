// A fused linear cross-entropy, found in the graph. The logits of 4,096 tokens over 150,000 words take 2.5
// GB, and their gradient as much again, but all that is kept of them is narrow. So the head, the softmax and
// their backward pass go into a scan over blocks of rows:
//
//   for each block:   logits = contract(x[block], W)
//                     losses[block] = ...             g = softmax(logits) - labels
//                     dx[block] = contract(g, W^T)    dW += contract(g^T, x[block]^T)
//
// Nothing is computed twice. The pass knows no loss: it takes whatever treats the rows of a wide product one
// by one, or adds them up.
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/passes.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

constexpr int64_t min_logits_bytes = int64_t{16} << 20;
/// A block is as tall as a CPU's GEMM takes at once. One that adds to a weight's gradient is taller, since it
/// loads and stores all of that, and a GPU's must have tiles for every multiprocessor.
constexpr int64_t usual_block_rows = 128, summing_block_rows = 512, gpu_block_rows = 1024;

/// Gives the tensor whose rows are this contraction operand's K, as in a weight's gradient, or else null.
Value rows_along_k(Value operand, int64_t rank) {
  auto transpose = operand.getDefiningOp<TransposeOp>();
  if (!transpose || type_of(operand).rank() != 2) return {};
  auto reshape = transpose.getInput().getDefiningOp<ReshapeOp>();
  return reshape && rank != 2 ? reshape.getInput() : transpose.getInput();
}

/// Cuts rows [outer, extent, inner] along their middle, so that a block has `step` * `inner` of them. Only
/// one size can be rounded up to whole blocks, so a batch of rows of any length is cut within each row.
struct RowCut {
  static std::optional<RowCut> of(const Shape& rows, int64_t wanted) {
    int64_t axis = std::ssize(rows) - 1;
    int64_t inner = 1;
    for (; axis > 0 && rows[axis].is_static() && 2 * inner * rows[axis].value() <= wanted; --axis)
      inner *= rows[axis].value();
    const Dim& extent = rows[axis];
    SmallVector<fh::Symbol> sizes;
    collect_symbols(extent, sizes);
    if (!sizes.empty() && !(extent - Dim(sizes[0])).is_static()) return std::nullopt;
    const int64_t step =
        llvm::divideCeilSigned(extent.max(), llvm::divideCeilSigned(extent.max() * inner, wanted));
    return RowCut{element_count(subshape(rows, 0, axis)), extent, inner, step};
  }

  int64_t block() const { return step * inner; }
  Dim padded() const { return ceil_div(extent, step) * step; }
  Dim count() const { return outer * ceil_div(extent, step); }

  Dim outer;
  Dim extent;
  int64_t inner = 1;
  int64_t step = 1;
};

class LogitBlocks {
public:
  explicit LogitBlocks(ContractOp head)
      : head_(head), rank_(type_of(head).rank() - 1), row_shape_(subshape(shape_of(head), 0, rank_)),
        builder_(head), graph_(builder_, head.getLoc()) {}

  /// Finds the ops of the scan. It fails if some wide tensor would have to be stored all the same.
  bool plan() {
    dependents_.insert(head_);
    for (Operation* op = head_->getNextNode(); op != nullptr; op = op->getNextNode())
      if (llvm::any_of(inputs_of(op), [&](Value value) { return is_dependent(value); }))
        dependents_.insert(op);
    for (Operation* op : dependents_)
      if (const Value term = summed_rows(op); term && is_wide(term) && is_dependent(term)) sums_.insert(op);
    if (!find_rowwise_ops() || llvm::none_of(rowwise_, llvm::IsaPred<ReduceOp>)) return false;

    const int64_t rows = sums_.empty() ? usual_block_rows : summing_block_rows;
    const std::optional<RowCut> cut = RowCut::of(row_shape_, is_for_gpu(head_) ? gpu_block_rows : rows);
    if (cut) cut_ = *cut;
    return cut && cut_.count().max() > 1;
  }

  void build() {
    mlir::Block& block = *head_->getBlock();
    SmallVector<Operation*> later;
    for (Operation& op : block)
      if (is_exit(&op) || (dependents_.contains(&op) && !rowwise_.contains(&op))) later.push_back(&op);
    SmallVector<Operation*> ops;
    for (Operation& op : block)
      if (rowwise_.contains(&op)) ops.push_back(&op);
    const auto is_outside = [&](mlir::OpOperand& use) { return !rowwise_.contains(use.getOwner()); };
    const SmallVector<Operation*> kept = llvm::filter_to_vector(ops, [&](Operation* op) {
      return dependents_.contains(op) && !is_wide(op->getResult(0)) &&
             llvm::any_of(op->getUses(), is_outside);
    });

    builder_.setInsertionPointToEnd(&block);
    ScanOp scan = create_loop(ops, kept);
    for (const auto [sum, total] : llvm::zip(sums_, scan.getResults()))
      sum->getResult(0).replaceAllUsesWith(total);
    for (const auto [op, stack] : llvm::zip(kept, scan.getResults().drop_front(sums_.size()))) {
      Value old = op->getResult(0);
      const Value padded = graph_.reshape(stack, with_rows({cut_.outer, cut_.padded(), cut_.inner}, old));
      old.replaceUsesWithIf(graph_.reshape(graph_.slice(padded, 1, 0, cut_.extent), shape_of(old)),
                            is_outside);
    }
    // The old ops are now dead, and `simplify` removes them.
    for (Operation* op : later) op->moveBefore(&block, block.end());
  }

private:
  bool is_dependent(Value value) const { return dependents_.contains(value.getDefiningOp()); }
  bool is_wide(Value value) const { return shape_of(value) == shape_of(head_->getResult(0)); }
  bool has_rows(Value value) const {
    return type_of(value).rank() >= rank_ && subshape(shape_of(value), 0, rank_) == row_shape_;
  }
  Shape with_rows(const Shape& rows, Value value) const {
    return joined(rows, subshape(shape_of(value), rank_, type_of(value).rank()));
  }

  /// Gives the tensor whose rows the op adds up, alone or each times a row of another, or else null.
  Value summed_rows(Operation* op) const {
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      const Value input = reduce.getInput();
      const bool adds_rows = reduce.getFunction() == Function::add && is_wide(input) &&
                             element_count(shape_of(reduce)) == shape_of(input).back() &&
                             reduce.getAxes().back() < rank_;
      return adds_rows ? input : Value();
    }
    if (!isa<ContractOp>(op)) return {};
    const Value factor = rows_along_k(op->getOperand(1), rank_ + 1);
    return factor && has_rows(factor) && !is_dependent(factor) ? rows_along_k(op->getOperand(0), rank_ + 1)
                                                               : Value();
  }

  /// Whether the broadcast's operand is the same for all rows.
  bool repeats_for_rows(BroadcastOp op) const {
    const Shape& shape = shape_of(op.getInput());
    const int64_t row_axes = std::ssize(shape) - (type_of(op).rank() - rank_);
    return row_axes <= 0 || element_count(subshape(shape, 0, row_axes)) == 1;
  }

  /// Gives the operands that have rows, if each row of the result depends only on the same row of those.
  std::optional<SmallVector<Value>> row_operands(Operation* op) const {
    if (op->getNumResults() != 1 || op->getNumOperands() == 0 || !has_rows(op->getResult(0)))
      return std::nullopt;
    const Value first = op->getOperand(0);
    if (isa<MapOp, ConvertOp>(op)) return SmallVector<Value>(op->getOperands());
    auto broadcast = dyn_cast<BroadcastOp>(op);
    if (broadcast && repeats_for_rows(broadcast) && !is_dependent(first)) return SmallVector<Value>();
    auto reduce = dyn_cast<ReduceOp>(op);
    const bool keeps_rows =
        isa<ReshapeOp>(op) || (broadcast && type_of(first).rank() == type_of(broadcast).rank()) ||
        (reduce && llvm::all_of(reduce.getAxes(), [&](int64_t axis) { return axis >= rank_; })) ||
        (isa<ContractOp>(op) && type_of(op->getOperand(1)).rank() == 2 && !is_dependent(op->getOperand(1)) &&
         type_of(first).rank() > rank_);
    return keeps_rows && has_rows(first) ? std::optional(SmallVector<Value>{first}) : std::nullopt;
  }

  /// Collects the ops that the scan runs row by row. Those are the head, the readers of each wide tensor that
  /// follows from it, and all that lies between them; it fails if one of these mixes rows. What makes their
  /// other wide operands is taken too where it can be.
  bool find_rowwise_ops() {
    for (SmallVector<Operation*> pending = {head_}; !pending.empty();) {
      Operation* op = pending.pop_back_val();
      if (rowwise_.contains(op)) continue;
      const bool follows_head = dependents_.contains(op);
      const std::optional<SmallVector<Value>> operands = row_operands(op);
      if (!operands && follows_head) return false;
      if (!operands) continue;
      rowwise_.insert(op);
      for (const Value operand : *operands) {
        Operation* source = operand.getDefiningOp();
        const bool is_made_here = source != nullptr && source->getBlock() == op->getBlock();
        if (is_dependent(operand) || (is_wide(operand) && is_made_here)) pending.push_back(source);
      }
      if (follows_head && is_wide(op->getResult(0)) && !add_readers(op, pending)) return false;
    }
    return true;
  }

  /// Returns false if a reader cannot run in the scan.
  bool add_readers(Operation* op, SmallVector<Operation*>& pending) const {
    for (Operation* user : op->getUsers()) {
      if (leads_to_sums(user)) continue;
      if (!dependents_.contains(user)) return false;
      pending.push_back(user);
    }
    return true;
  }

  bool leads_to_sums(Operation* first) const {
    for (SmallVector<Operation*> pending = {first}; !pending.empty();) {
      Operation* op = pending.pop_back_val();
      if (sums_.contains(op)) continue;
      if (!isa<ReshapeOp, TransposeOp>(op)) return false;
      llvm::append_range(pending, op->getUsers());
    }
    return true;
  }

  /// Gives a tensor from outside as [blocks, rows in a block, ...], with zeros where a block is not full.
  Value in_blocks(Value whole) {
    Value rows = graph_.reshape(whole, with_rows({cut_.outer, cut_.extent, cut_.inner}, whole));
    if (const Dim padding = cut_.padded() - cut_.extent; padding != 0)
      rows = graph_.concat({rows, graph_.zeros(type_of(rows).with_extent(1, padding))}, 1);
    return graph_.reshape(rows, with_rows({cut_.count(), cut_.block()}, whole));
  }

  ScanOp create_loop(ArrayRef<Operation*> ops, ArrayRef<Operation*> kept) {
    const Value is_real = graph_.broadcast(graph_.full({fh::boolean, {}}, 1), joined(row_shape_, Shape{1}));
    llvm::SetVector<Value> taken;
    taken.insert(is_real);
    for (Operation* op : ops)
      for (const Value operand : row_operands(op).value_or(SmallVector<Value>()))
        if (!rowwise_.contains(operand.getDefiningOp())) taken.insert(operand);
    SmallVector<Value> operands;
    for (Operation* sum : sums_) {
      operands.push_back(graph_.zeros(type_of(sum->getResult(0))));
      if (isa<ContractOp>(sum)) taken.insert(rows_along_k(sum->getOperand(1), rank_ + 1));
    }
    for (const Value whole : taken) operands.push_back(in_blocks(whole));

    return create_scan(
        builder_, head_.getLoc(), operands, std::ssize(sums_), false, [&](mlir::ValueRange given) {
          copies_.map(taken, given.drop_front(sums_.size()));
          for (Operation* op : ops) copies_.map(op->getResult(0), copy_for_block(op));
          SmallVector<Value> yields;
          for (const auto [sum, so_far] : llvm::zip(sums_, given))
            yields.push_back(graph_.map(Function::add, {so_far, sum_of_block(sum, copies_.lookup(is_real))}));
          for (Operation* op : kept) yields.push_back(copies_.lookup(op->getResult(0)));
          return yields;
        });
  }

  Value copy_for_block(Operation* op) {
    GraphBuilder graph(builder_, op->getLoc());
    const Value result = op->getResult(0);
    const Shape shape = with_rows({cut_.block()}, result);
    if (auto broadcast = dyn_cast<BroadcastOp>(op); broadcast && !copies_.contains(broadcast.getInput())) {
      const Shape& from = shape_of(broadcast.getInput());
      const int64_t row_axes = std::max<int64_t>(std::ssize(from) - std::ssize(shape) + 1, 0);
      return graph.broadcast(graph.reshape(broadcast.getInput(), subshape(from, row_axes, std::ssize(from))),
                             shape);
    }
    Operation* copy = builder_.clone(*op, copies_);
    copy->getResult(0).setType(graph.type({type_of(result).dtype, shape}));
    if (isa<ContractOp>(op)) copy->setOperand(1, op->getOperand(1));
    if (auto reduce = dyn_cast<ReduceOp>(copy))
      reduce.setAxes(llvm::map_to_vector(reduce.getAxes(), [&](int64_t axis) { return axis - rank_ + 1; }));
    return copy->getResult(0);
  }

  /// The rows that fill a block up may hold anything, and must add nothing.
  Value sum_of_block(Operation* sum, Value is_real) {
    GraphBuilder graph(builder_, sum->getLoc());
    Value terms = copies_.lookup(summed_rows(sum));
    if (cut_.padded() != cut_.extent)
      terms = graph.map(Function::select,
                        {graph.broadcast(is_real, shape_of(terms)), terms, graph.zeros(type_of(terms))});
    if (isa<ReduceOp>(sum))
      return graph.reshape(graph.reduce(Function::add, terms, {0}), shape_of(sum->getResult(0)));
    const Value factor = copies_.lookup(rows_along_k(sum->getOperand(1), rank_ + 1));
    const Value rows = graph.reshape(factor, {cut_.block(), shape_of(sum->getOperand(1))[0]});
    return graph.contract(graph.swap_axes(terms, 0, 1), graph.swap_axes(rows, 0, 1));
  }

  ContractOp head_;
  int64_t rank_; ///< This many leading axes number the rows.
  Shape row_shape_;
  RowCut cut_;
  llvm::SetVector<Operation*> dependents_; ///< These are the head and all that follows from it, in order.
  llvm::DenseSet<Operation*> rowwise_;
  llvm::SetVector<Operation*> sums_;
  OpBuilder builder_;
  GraphBuilder graph_;
  mlir::IRMapping copies_;
};

bool makes_large_logits(ContractOp op) {
  const Shape& weight = shape_of(op.getRhs());
  return weight.size() == 2 && type_of(op).rank() >= 2 && weight[0].is_static() &&
         weight[0].value() > 2 * weight[1].max() && type_of(op).max_bytes() >= min_logits_bytes &&
         !is_batch_invariant(op);
}

} // namespace

void block_logits(ModuleOp module) {
  SmallVector<ContractOp> heads;
  module.walk([&](ContractOp op) {
    if (makes_large_logits(op)) heads.push_back(op);
  });
  // A block has one such scan, since the ops that it replaces stay there until the next pass.
  llvm::DenseSet<mlir::Block*> changed;
  for (const ContractOp head : heads)
    if (LogitBlocks blocks(head); !changed.contains(head->getBlock()) && blocks.plan()) {
      changed.insert(head->getBlock());
      blocks.build();
    }
}

} // namespace fhc
