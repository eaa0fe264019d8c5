// Micro-batching for the cache: a batch of 256 samples may become a parallel loop over 32 blocks of 8.
//
// A backward pass keeps every activation of a batch, so each kernel streams its tensors from memory. But the
// samples meet only in sums. So the ops that take them one by one go into a loop over blocks of samples, and
// one thread carries a block forward and backward while it is in its cache, with no barrier. Each block
// leaves its own sums, which are added in order after the loop: the bits do not depend on the threads.
#include "compiler/analysis/operands.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/layout/samples.h"
#include "compiler/passes/passes.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

using Role = Samples::Role;

/// With fewer blocks, threads would stand idle.
constexpr int64_t min_blocks = 8;
/// Each block reads all weights and writes all sums. Its own tensors must be this many times as large.
constexpr int64_t min_own_share = 2;

/// The ops of the loop, and those that must wait for it. Both are in order.
struct Stretch {
  llvm::SetVector<Operation*> inside;
  SmallVector<Operation*> after;
};

/// Takes the last stretch in which samples stay apart. All that leads to it stays before the loop.
Stretch find_stretch(mlir::Block& entry, const Samples& samples) {
  llvm::DenseSet<Operation*> before;
  llvm::DenseSet<Operation*> inside;
  for (Operation& op : llvm::reverse(entry)) {
    const auto feeds = [&](const llvm::DenseSet<Operation*>& ops) {
      return llvm::any_of(op.getUsers(),
                          [&](Operation* user) { return ops.contains(entry.findAncestorOpInBlock(*user)); });
    };
    const Role role = samples.role_of(&op);
    if (isa<InputOp, ReadOp>(op) || feeds(before) || (role != Role::separate && feeds(inside)))
      before.insert(&op);
    else if (role == Role::separate || role == Role::summed)
      inside.insert(&op);
  }
  Stretch stretch;
  for (Operation& op : entry) {
    if (inside.contains(&op))
      stretch.inside.insert(&op);
    else if (!before.contains(&op))
      stretch.after.push_back(&op);
  }
  return stretch;
}

/// Gives the fewest samples in a block that make it worth its weights and its sums.
std::optional<int64_t> choose_block(const Stretch& stretch, const Samples& samples) {
  int64_t own_bytes = 0; // of one sample
  int64_t shared_bytes = 0;
  for (Operation* op : stretch.inside) {
    if (samples.role_of(op) == Role::summed)
      shared_bytes += type_of(op->getResult(0)).max_bytes();
    else if (is_hero(op) || isa<ScanOp>(op))
      for (const Value result : op->getResults())
        own_bytes += type_of(result).max_bytes() / samples.batch.max;
    op->walk([&](ContractOp contract) {
      if (!samples.layout_of(contract.getRhs())) shared_bytes += type_of(contract.getRhs()).max_bytes();
    });
  }
  for (int64_t block = 1; own_bytes > 0 && block * min_blocks <= samples.batch.max; block *= 2)
    if (block * own_bytes >= min_own_share * shared_bytes) return block;
  return std::nullopt;
}

class LoopBuilder {
public:
  LoopBuilder(EntryOp entry, const Samples& samples, int64_t block)
      : entry_(entry), samples_(samples), builder_(OpBuilder::atBlockEnd(entry.getBody())),
        graph_(builder_, entry.getLoc()), count_(ceil_div(Dim(samples.batch), block)),
        index_(fh::Symbol{fh::text("block.", count_.max()), 0, count_.max() - 1}), first_(index_ * block),
        length_(block == 1 ? Dim(1) : Dim(fh::Symbol{fh::text("samples.", block), 1, block})) {}

  void build(const Stretch& stretch) {
    SmallVector<Value> leaving;
    SmallVector<Value> stacks;
    const auto is_outside = [&](mlir::OpOperand& use) {
      return !stretch.inside.contains(entry_.getBody()->findAncestorOpInBlock(*use.getOwner()));
    };
    for (Operation* op : stretch.inside) {
      for (const Value result : op->getResults()) {
        if (llvm::none_of(result.getUses(), is_outside)) continue;
        leaving.push_back(result);
        stacks.push_back(graph_.create<UndefinedOp>({type_of(result).dtype, stack_shape(result)}));
      }
    }

    auto loop = LoopOp::create(builder_, entry_.getLoc(), stacks, count_, index_);
    loop.setBatchAttr(dim(Dim(samples_.batch)));
    loop.setBlockAttr(dim(length_));
    mlir::Block* body = builder_.createBlock(&loop.getRegion());
    for (Operation* op : stretch.inside) copy_for_block(op, stretch);
    for (auto [value, stack] : llvm::zip(leaving, stacks))
      stack = put(copies_.lookup(value), value, body->addArgument(stack.getType(), stack.getLoc()));
    YieldOp::create(builder_, entry_.getLoc(), stacks);

    builder_.setInsertionPointAfter(loop);
    for (auto [value, stack] : llvm::zip(leaving, loop.getResults())) {
      GraphBuilder graph(builder_, value.getLoc());
      const Value whole = samples_.layout_of(value) ? stack : graph.reduce(Function::add, stack, {0});
      value.replaceUsesWithIf(graph.reshape(whole, shape_of(value)), is_outside);
    }
    for (Operation* op : stretch.after) op->moveBefore(entry_.getBody(), entry_.getBody()->end());
    for (Operation* op : llvm::reverse(stretch.inside)) op->erase();
  }

private:
  DimAttr dim(const Dim& value) const { return DimAttr::get(builder_.getContext(), value); }

  /// Gives the value's shape with `count` samples on an axis of their own, and that axis.
  std::pair<Shape, int64_t> split(Value value, const Dim& count) const {
    const Samples::Layout layout = samples_.layout_of(value).value_or(Samples::Layout());
    const Shape& shape = shape_of(value);
    Shape front = subshape(shape, 0, layout.axis);
    Shape back = subshape(shape, layout.axis + 1, std::ssize(shape));
    if (layout.outer > 1) front.push_back(layout.outer);
    if (layout.stride > 1) back.insert(back.begin(), layout.stride);
    return {joined(joined(front, Shape{count}), back), std::ssize(front)};
  }

  Shape stack_shape(Value value) const {
    if (samples_.layout_of(value)) return split(value, Dim(samples_.batch)).first;
    return joined(Shape{count_}, shape_of(value));
  }

  fh::Type type_in_block(Value value) const {
    const std::optional<Samples::Layout> layout = samples_.layout_of(value);
    return layout ? type_of(value).with_extent(layout->axis, length_ * (layout->outer * layout->stride))
                  : type_of(value);
  }

  Value take(Value whole) {
    const auto [shape, axis] = split(whole, Dim(samples_.batch));
    GraphBuilder graph(builder_, whole.getLoc());
    return graph.reshape(graph.slice(graph.reshape(whole, shape), axis, first_, length_),
                         type_in_block(whole).shape);
  }

  Value put(Value part, Value whole, Value stack) {
    GraphBuilder graph(builder_, whole.getLoc());
    if (!samples_.layout_of(whole))
      return graph.update(stack, graph.reshape(part, joined(Shape{1}, shape_of(part))), 0, index_);
    const auto [shape, axis] = split(whole, length_);
    return graph.update(stack, graph.reshape(part, shape), axis, first_);
  }

  void copy_for_block(Operation* op, const Stretch& stretch) {
    for (const Value operand : inputs_of(op))
      if (!stretch.inside.contains(operand.getDefiningOp()) && samples_.layout_of(operand) &&
          !copies_.contains(operand))
        copies_.map(operand, take(operand));
    builder_.clone(*op, copies_);
    const auto narrow = [&](Value value) {
      copies_.lookup(value).setType(graph_.type(type_in_block(value)));
    };
    op->walk([&](Operation* inner) { llvm::for_each(inner->getResults(), narrow); });
    op->walk([&](mlir::Block* block) { llvm::for_each(block->getArguments(), narrow); });
  }

  EntryOp entry_;
  const Samples& samples_;
  OpBuilder builder_;
  GraphBuilder graph_;
  Dim count_;
  Dim index_;
  Dim first_;
  Dim length_;
  mlir::IRMapping copies_;
};

} // namespace

void block_samples(ModuleOp module) {
  for (EntryOp entry : module.getOps<EntryOp>()) {
    // A block of samples would give each expert too few rows, and store a gradient for all of them.
    const auto has_experts = [](ContractOp op) { return experts_of(op) != nullptr; };
    if (!entry.getDifferentiated() || llvm::any_of(entry.getOps<ContractOp>(), has_experts)) continue;
    SmallVector<fh::Symbol> leading;
    for (InputOp input : entry.getOps<InputOp>())
      if (type_of(input).rank() > 0) collect_symbols(shape_of(input)[0], leading);
    for (const fh::Symbol& batch : leading) {
      const Samples samples(*entry.getBody(), batch);
      const Stretch stretch = find_stretch(*entry.getBody(), samples);
      if (const std::optional<int64_t> block = choose_block(stretch, samples)) {
        LoopBuilder(entry, samples, *block).build(stretch);
        break;
      }
    }
  }
}

} // namespace fhc
