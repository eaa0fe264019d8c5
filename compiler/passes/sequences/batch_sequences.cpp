// Selective batching, as in Orca (Yu et al., 2022), derived from the graph of one sequence. The new entry
// takes the tokens of several sequences in one flat list. Matmuls with weights, and all else that treats each
// token by itself, run once on that list. What joins the tokens of a text runs in loops over the sequences,
// with the model's own ops on each sequence's own length and state. With 1 + 1 + 3 tokens:
//
//   q = contract(x[5, W], weight)
//   for each sequence:   keys = update(keys, k[its rows], past)
//                        y[its rows] = attention(q[its rows], keys[0 : past + chunk], ...)
//   z = contract(y[5, W], weight)
//
// Each loop comes twice. The first takes the sequences of one token, side by side and with the kernels for
// that size, and the second takes the others in turn. stages.h decides what goes where.
#include "compiler/ir/attributes.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/sequences/first_axis.h"
#include "compiler/passes/sequences/stages.h"
#include "runtime/session/tables.h"

#include <mlir/IR/IRMapping.h>

namespace fhc {
namespace {

Dim size_named(std::string_view name, int64_t min, int64_t max) {
  return Dim(fh::Symbol{fh::Text(name), min, max});
}

class Batcher {
public:
  Batcher(EntryOp next, const TextSizes& sizes, int64_t slots)
      : next_(next), sizes_(sizes), stages_(next, sizes),
        builder_(begin_entry(next->getParentOfType<ModuleOp>(), next.getLoc(), fh::host::batch::entry)),
        rows_(size_named(fh::host::batch::rows, 1, std::max(sizes.chunk.max, slots))),
        sequences_(size_named(fh::host::batch::sequences, 1, slots)),
        singles_(size_named(fh::host::batch::singles, 0, slots)),
        sequence_(size_named(fh::host::batch::sequence, 0, slots - 1)),
        first_row_(size_named(fh::host::batch::first_row, 0, rows_.max() - 1)) {}

  void build() {
    auto entry = cast<EntryOp>(builder_.getBlock()->getParentOp());
    entry.setRole(Role::form_of_next);
    entry.setSequencesAttr(dim(sequences_));
    entry.setSizesAttr(builder_.getArrayAttr({dim(rows_), dim(sequences_), dim(singles_)}));

    for (Operation& op : *next_.getBody()) {
      if (is_exit(&op) || isa<InputOp>(op)) continue;
      if (stages_.is_common(op.getResult(0)))
        builder_.clone(op, joint_);
      else if (auto read = dyn_cast<ReadOp>(op))
        state_[read.getVariableAttr().getAttr()] = builder_.clone(op)->getResult(0);
    }
    for (WriteOp write : next_.getOps<WriteOp>())
      if (Value& old = state_[write.getVariableAttr().getAttr()]; !old)
        old = graph(write).create<ReadOp>(type_of(write.getValue()), write.getVariableAttr(), PlaceAttr());

    for (const auto [number, stage] : llvm::enumerate(stages_.all())) {
      if (Stages::is_loop(number))
        add_loops(stage);
      else
        llvm::for_each(stage.ops, [&](Operation* op) { add_joint(op); });
    }
    for (WriteOp write : next_.getOps<WriteOp>())
      builder_.clone(*write)->setOperand(0, state_.at(write.getVariableAttr().getAttr()));
    for (OutputOp output : next_.getOps<OutputOp>())
      builder_.clone(*output)->setOperand(0, for_each_sequence(output.getValue()));
  }

private:
  DimAttr dim(const Dim& value) const { return DimAttr::get(builder_.getContext(), value); }
  GraphBuilder graph(Operation* origin) { return {builder_, origin->getLoc()}; }

  fh::Type joint_type(Value value) const {
    if (const std::optional<int64_t> axis = stages_.token_axis(value))
      return type_of(value).with_extent(*axis, rows_);
    return {type_of(value).dtype, joined(Shape{sequences_}, shape_of(value))};
  }

  /// Gives a value of a fixed shape with a first axis for the sequences, even if they all share it.
  Value for_each_sequence(Value value) {
    const Value joint = joint_.lookup(value);
    return stages_.is_common(value) ? graph(value.getDefiningOp()).broadcast(joint, joint_type(value).shape)
                                    : joint;
  }

  void add_joint(Operation* op) {
    if (!stages_.token_axis(op->getResult(0)))
      return clone_with_first_axis(
          builder_, op, sequences_, [&](Value x) { return stages_.is_common(x); }, joint_);
    builder_.clone(*op, joint_)->getResult(0).setType(graph(op).type(joint_type(op->getResult(0))));
  }

  /// A loop carries the stage's state, and then a joint tensor for each value that it stores.
  void add_loops(const Stages::Stage& stage) {
    if (stage.variables.empty() && stage.stored.empty()) return;
    SmallVector<Value> carried;
    for (const mlir::StringAttr name : stage.variables) carried.push_back(state_.at(name));
    for (const Value value : stage.stored)
      carried.push_back(graph(value.getDefiningOp()).create<UndefinedOp>(joint_type(value)));

    // The sequences of one token come first, so each one's row is its number.
    LoopOp loop = add_loop(stage, carried, 0, singles_, Dim(1), sequence_);
    loop.setHistoryAttr(dim(sizes_.past));
    if (sizes_.chunk.max > 1)
      loop = add_loop(stage, loop.getResults(), singles_, sequences_ - singles_,
                      Dim(fh::Symbol{sizes_.chunk.name, 2, sizes_.chunk.max}), first_row_);

    for (const auto [name, result] : llvm::zip(stage.variables, loop.getResults())) state_[name] = result;
    joint_.map(stage.stored, loop.getResults().drop_front(stage.variables.size()));
  }

  LoopOp add_loop(const Stages::Stage& stage, mlir::ValueRange carried, const Dim& first, const Dim& count,
                  const Dim& chunk, const Dim& first_row) {
    auto loop = LoopOp::create(builder_, next_.getLoc(), carried, count, sequence_);
    loop.setFirstSequenceAttr(dim(first));
    const OpBuilder::InsertionGuard guard(builder_);
    mlir::Block* body = builder_.createBlock(&loop.getRegion());
    for (const Value value : carried) body->addArgument(value.getType(), value.getLoc());
    SmallVector<Value> next(body->getArguments());
    const auto place_of_state = [&](mlir::StringAttr name) {
      return llvm::find(stage.variables, name) - stage.variables.begin();
    };

    mlir::IRMapping own;
    for (const auto& [value, name] : stage.written) own.map(value, next[place_of_state(name)]);
    const auto within = [&](Value value) {
      if (!own.contains(value)) own.map(value, take(value, first_row));
      return own.lookup(value);
    };
    for (Operation* op : stage.ops) {
      if (auto read = dyn_cast<ReadOp>(op)) {
        own.map(read.getResult(), next[place_of_state(read.getVariableAttr().getAttr())]);
        continue;
      }
      llvm::for_each(inputs_of(op), within);
      builder_.clone(*op, own);
    }
    for (WriteOp write : stage.writes)
      next[place_of_state(write.getVariableAttr().getAttr())] = within(write.getValue());
    for (auto [value, all] : llvm::zip(stage.stored, llvm::drop_begin(next, stage.variables.size())))
      all = put(own.lookup(value), value, all, first_row);
    YieldOp::create(builder_, loop.getLoc(), next);

    replace_sizes(loop, [&](const fh::Symbol& size) { return size == sizes_.chunk ? chunk : Dim(size); });
    return loop;
  }

  /// Gives the current sequence's part of a value from an earlier stage.
  Value take(Value value, const Dim& first_row) {
    const Value all = joint_.lookup(value);
    if (stages_.is_common(value)) return all;
    GraphBuilder ops = graph(value.getDefiningOp());
    if (const std::optional<int64_t> axis = stages_.token_axis(value))
      return ops.slice(all, *axis, first_row, Dim(sizes_.chunk));
    return ops.reshape(ops.slice(all, 0, sequence_, 1), shape_of(value));
  }

  Value put(Value part, Value original, Value all, const Dim& first_row) {
    GraphBuilder ops = graph(original.getDefiningOp());
    if (const std::optional<int64_t> axis = stages_.token_axis(original))
      return ops.update(all, part, *axis, first_row);
    return ops.update(all, ops.reshape(part, joined(Shape{1}, shape_of(part))), 0, sequence_);
  }

  EntryOp next_;
  TextSizes sizes_;
  Stages stages_;
  OpBuilder builder_;
  Dim rows_;
  Dim sequences_;
  Dim singles_;
  Dim sequence_;
  Dim first_row_;
  mlir::IRMapping joint_;                   ///< This has the common values too.
  DenseMap<mlir::StringAttr, Value> state_; ///< This has each variable as the last loop left it.
};

} // namespace

void batch_sequences(ModuleOp module) {
  const EntryOp next = entry_with(Role::next_token, module);
  const std::optional<TextSizes> sizes = TextSizes::of(next);
  if (sizes && attrs::slots.is_on(module)) Batcher(next, *sizes, attrs::slots.of(module).getInt()).build();
}

} // namespace fhc
