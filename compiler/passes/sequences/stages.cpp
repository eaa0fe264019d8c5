#include "compiler/passes/sequences/stages.h"

#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/layout/samples.h"
#include "compiler/passes/sequences/first_axis.h"

namespace fhc {
namespace {

/// Storing the result of such an op would cost more than computing it again, or would copy a weight.
bool is_worth_repeating(Operation* op) {
  auto gather = dyn_cast<GatherOp>(op);
  return is_view(op) || is_widening(op) || (gather && picks_matrices(gather));
}

size_t loop_from(size_t stage) { return stage + (stage % 2); }
size_t joint_from(size_t stage) { return stage | 1U; }

} // namespace

Stages::Stages(EntryOp next, const TextSizes& sizes) : next_(next), sizes_(sizes) {
  llvm::DenseSet<StringRef> written;
  for (WriteOp write : next.getOps<WriteOp>()) written.insert(write.getVariable());
  const Samples tokens(*next.getBody(), sizes.chunk);
  for (Operation& op : *next.getBody()) {
    if (isa<InputOp>(op))
      placements_[&op] = {.stage = 1, .reads_tokens = true};
    else if (auto read = dyn_cast<ReadOp>(op); read && written.contains(read.getVariable()))
      placements_[&op] = {.repeats = true, .reads_state = true};
    else if (!is_exit(&op))
      place(&op, tokens.role_of(&op) == Samples::Role::separate);
  }
  for (WriteOp write : next.getOps<WriteOp>()) {
    write_stages_[write] = loop_from(placements_.lookup(write.getValue().getDefiningOp()).stage);
    writers_[write.getValue()] = write;
  }
  do fill_stages();
  while (delay_writes());
}

bool Stages::has_fixed_shape(Value value) {
  return llvm::all_of(shape_of(value), [](const Dim& extent) { return extent.is_static(); });
}

std::optional<int64_t> Stages::token_axis(Value value) const {
  const Shape& shape = shape_of(value);
  const auto axis = std::ranges::find(shape, Dim(sizes_.chunk));
  const auto varying = llvm::count_if(shape, [](const Dim& extent) { return !extent.is_static(); });
  return axis != shape.end() && varying == 1 ? std::optional(axis - shape.begin()) : std::nullopt;
}

bool Stages::can_be_joint(Operation* op, bool keeps_tokens_apart) const {
  const auto own = llvm::filter_to_vector(op->getOperands(), [&](Value x) { return !is_common(x); });
  if (op->getNumRegions() > 0) return false;
  if (token_axis(op->getResult(0)))
    return keeps_tokens_apart && symbols_under(op).size() == 1 &&
           llvm::all_of(own, [&](Value x) { return token_axis(x).has_value(); });
  return can_gain_first_axis(op, [&](Value x) { return is_common(x); });
}

bool Stages::multiplies_weight(Operation* op) const {
  auto contract = dyn_cast<ContractOp>(op);
  if (!contract) return false;
  GatherOp experts = experts_of(contract);
  return is_common(experts ? experts.getInput() : contract.getRhs());
}

void Stages::place(Operation* op, bool keeps_tokens_apart) {
  Placement own;
  bool is_own = !symbols_under(op).empty();
  for (const Value input : inputs_of(op)) {
    if (is_common(input)) continue;
    const Placement& before = placements_.at(input.getDefiningOp());
    is_own = true;
    own.stage = std::max(own.stage, before.stage);
    own.reads_tokens |= before.reads_tokens;
    own.reads_state |= before.reads_state;
  }
  if (!is_own) return;

  own.can_be_joint = can_be_joint(op, keeps_tokens_apart);
  // What follows from positions alone, such as RoPE's sines, is computed once for all layers.
  const bool is_positional = !own.reads_tokens && !own.reads_state && token_axis(op->getResult(0));
  const bool is_shared = own.can_be_joint && (multiplies_weight(op) || (is_positional && !is_view(op)));
  if (is_shared)
    own.stage = joint_from(own.stage);
  else if (!own.can_be_joint || own.reads_state)
    own.stage = loop_from(own.stage);

  const auto can_be_stored = [&](Value result) { return has_fixed_shape(result) || token_axis(result); };
  own.repeats = is_worth_repeating(op) || (!own.reads_tokens && !is_shared) ||
                !llvm::all_of(op->getResults(), can_be_stored);
  // Once the tokens come in, a value is computed in one stage, and so is no longer a form of the old state.
  own.reads_state &= !own.reads_tokens && !is_shared;
  placements_[op] = own;
}

Stages::Stage& Stages::stage_at(size_t number) {
  if (number >= stages_.size()) stages_.resize(number + 1);
  return stages_[number];
}

void Stages::fill_stages() {
  stages_.clear();
  computed_.clear();
  for (WriteOp write : next_.getOps<WriteOp>()) {
    Stage& stage = stage_at(write_stages_.at(write));
    stage.writes.push_back(write);
    stage.variables.insert(write.getVariableAttr().getAttr());
    pending_.emplace_back(write.getValue(), write_stages_.at(write));
  }
  for (OutputOp output : next_.getOps<OutputOp>())
    pending_.emplace_back(output.getValue(),
                          joint_from(placements_.lookup(output.getValue().getDefiningOp()).stage));
  while (!pending_.empty()) {
    const auto [value, stage] = pending_.pop_back_val();
    if (!is_common(value)) need(value, stage);
  }
  for (Stage& stage : stages_)
    llvm::sort(stage.ops, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
}

void Stages::need(Value value, size_t stage) {
  if (WriteOp write = writers_.lookup(value); write && is_loop(stage) && stage > write_stages_.at(write)) {
    stage_at(stage).variables.insert(write.getVariableAttr().getAttr());
    stage_at(stage).written.emplace_back(value, write.getVariableAttr().getAttr());
    return;
  }
  Operation* op = value.getDefiningOp();
  const Placement& placement = placements_.at(op);
  const bool can_repeat =
      is_loop(stage) || (placement.can_be_joint && (placement.reads_tokens || is_view(op)));
  const size_t home = placement.repeats && can_repeat ? stage : placement.stage;
  if (home != stage && is_loop(home)) stage_at(home).stored.insert(value);
  if (!computed_.insert({op, home}).second) return;
  stage_at(home).ops.push_back(op);
  if (auto read = dyn_cast<ReadOp>(op)) stage_at(home).variables.insert(read.getVariableAttr().getAttr());
  for (const Value input : inputs_of(op)) pending_.emplace_back(input, home);
}

/// A variable must be written no earlier than the last stage that reads its old value. Returns whether any
/// write had to move.
bool Stages::delay_writes() {
  DenseMap<StringRef, size_t> last_reads;
  for (const auto [number, stage] : llvm::enumerate(stages_))
    for (Operation* op : stage.ops)
      if (auto read = dyn_cast<ReadOp>(op)) last_reads[read.getVariable()] = number;
  bool has_moved = false;
  for (auto& [write, stage] : write_stages_) {
    const size_t last_read = last_reads.lookup(cast<WriteOp>(write).getVariable());
    has_moved |= last_read > stage;
    stage = std::max(stage, last_read);
  }
  return has_moved;
}

} // namespace fhc
