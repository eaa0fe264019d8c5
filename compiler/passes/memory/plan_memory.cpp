// Bufferization and static memory planning by liveness. In `keys = update(keys, new)`, the update is in place
// if nothing reads the old keys afterward; a temporary's room in the arena is free again after its last use.
//
// The IR is pure: an update gives a new tensor, and state has an old value and a new one. This pass alone
// lets tensors share memory, and inserts a copy wherever sharing would be seen.
//
// A chain is a tensor with all that are made from it in place; it occupies one buffer. A chain lies in an
// output or in a variable if it ends there, and otherwise in the arena for as long as it is live. What a
// loop carries is to its body what state is to an entry, so both are planned as blocks with variables.
//
// A reshape next to an update in place joins its chain if it can, and is then an alias that does not run.
#include "compiler/ir/attributes.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/memory/arena.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/reasons.h"

namespace fhc {
namespace {

/// What the blocks of one entry share.
struct Plan {
  mlir::SymbolTable& symbols;
  Arena arena = {};
  StringRef space = "arena"; ///< This names that arena in a place.
  /// A chain's head is its first tensor. This gives it for each later one.
  DenseMap<Value, Value> heads = DenseMap<Value, Value>();
  DenseMap<Value, PlaceAttr> places = DenseMap<Value, PlaceAttr>(); ///< of each chain, by its head

  PlaceAttr place(StringRef space, int64_t at) const {
    return PlaceAttr::get(symbols.getOp()->getContext(), space, at);
  }
  Value head_of(Value value) const { return heads.lookup_or(value, value); }
  KernelOp kernel_of(LaunchOp launch) const {
    return symbols.lookup<KernelOp>(launch.getKernelAttr().getAttr());
  }
};

/// Memory that holds one value before a block and one after it. The block may lack either.
struct Variable {
  PlaceAttr place;
  Value old = {};
  mlir::OpOperand* next = nullptr;
};

bool is_step(Operation& op) { return isa<LaunchOp, LoopOp>(op); }

/// Whether the kernel is done with each element of an argument once it stores that element of a result.
bool can_overwrite(KernelOp kernel, unsigned argument, unsigned result) {
  llvm::SetVector<Value> reached;
  reached.insert(kernel.getBody()->getArgument(argument));
  // A plain loop computes all its results before it stores any.
  const bool is_plain = hero_of(kernel) == nullptr;
  for (size_t i = 0; i < reached.size(); ++i) {
    for (mlir::OpOperand& use : reached[i].getUses()) {
      // A reshape leaves each element at its offset.
      if (isa<MapOp, ConvertOp>(use.getOwner()) || (is_plain && isa<ReshapeOp>(use.getOwner())))
        reached.insert(use.getOwner()->getResult(0));
      else if (!isa<YieldOp>(use.getOwner()) || (!is_plain && use.getOperandNumber() != result))
        return false;
    }
  }
  return true;
}

class BlockPlanner {
public:
  BlockPlanner(Plan& plan, mlir::Block& block, SmallVector<Variable> variables)
      : plan_(plan), block_(block), variables_(std::move(variables)) {
    for (const Variable& variable : variables_)
      if (variable.old) old_values_.insert(variable.old);
  }

  void run() {
    form_chains();
    int64_t number = 0;
    for (OutputOp output : block_.getOps<OutputOp>())
      settle(output.getValueMutable(), plan_.place("output", number++), false);
    place_new_values();
    place_in_arena();
  }

private:
  auto steps() const { return llvm::make_pointer_range(llvm::make_filter_range(block_, is_step)); }

  /// A use within a loop does not count, since the loop lists the value among its operands too.
  auto uses_here(Value value) const {
    return llvm::make_filter_range(
        value.getUses(), [this](mlir::OpOperand& use) { return use.getOwner()->getBlock() == &block_; });
  }

  bool is_made_here(Value value) const {
    return value.getParentBlock() == &block_ && value.getDefiningOp() != nullptr &&
           is_step(*value.getDefiningOp());
  }

  /// Makes `operand` read a fresh copy, made just before its op or, for an exit, after all else.
  Value copy(mlir::OpOperand& operand, const char* why) {
    Operation* before = operand.getOwner();
    while (is_exit(before) && before->getPrevNode() != nullptr && is_exit(before->getPrevNode()))
      before = before->getPrevNode();
    OpBuilder builder(before);
    LaunchOp launch = launch_as_kernel(builder, plan_.symbols, {}, operand.get());
    if (wants_reasons(plan_.symbols.getOp()))
      launch.setNote(std::string("the memory plan needs this copy, because ") + why);
    operand.set(launch.getResult(0));
    return operand.get();
  }

  /// Lists the pairs of an operand and the result that is made of it in place.
  SmallVector<std::pair<mlir::OpOperand*, Value>> in_place_pairs(Operation* step) const {
    if (aliases_.contains(step)) return {{&step->getOpOperand(0), step->getResult(0)}};
    SmallVector<std::pair<mlir::OpOperand*, Value>> pairs;
    for (const mlir::OpResult result : step->getResults()) {
      if (isa<LoopOp>(step)) {
        pairs.emplace_back(&step->getOpOperand(result.getResultNumber()), result);
        continue;
      }
      Operation* op =
          plan_.kernel_of(cast<LaunchOp>(step)).getYielded()[result.getResultNumber()].getDefiningOp();
      if (works_in_place(op))
        pairs.emplace_back(&step->getOpOperand(cast<mlir::BlockArgument>(op->getOperand(0)).getArgNumber()),
                           result);
    }
    return pairs;
  }

  bool may_change(mlir::OpOperand& target) const {
    const auto comes_first = [&](mlir::OpOperand& use) {
      return &use == &target || use.getOwner()->isBeforeInBlock(target.getOwner());
    };
    return (is_made_here(target.get()) || old_values_.contains(target.get())) &&
           llvm::all_of(uses_here(target.get()), comes_first);
  }

  void find_aliases() {
    llvm::DenseSet<Value> in_place;
    for (Operation* step : steps())
      for (const auto& [target, result] : in_place_pairs(step))
        in_place.insert_range(std::array{target->get(), result});
    for (LaunchOp launch : block_.getOps<LaunchOp>())
      if (only_reshapes(plan_.kernel_of(launch)) &&
          (in_place.contains(launch.getOperand(0)) || in_place.contains(launch.getResult(0))))
        aliases_.insert(launch);
  }

  void form_chains() {
    find_aliases();
    DenseMap<Value, mlir::OpOperand*> first_change; // of each chain, by its head
    DenseMap<Value, Value> tails;
    SmallVector<mlir::OpOperand*> to_copy;
    for (Operation* step : steps()) {
      for (const auto& [target, result] : in_place_pairs(step)) {
        if (!may_change(*target)) {
          to_copy.push_back(target);
          continue;
        }
        const Value head = plan_.head_of(target->get());
        first_change.try_emplace(head, target);
        plan_.heads[result] = head;
        tails[head] = result;
      }
    }
    // A variable may change in place only on the way to its new value.
    for (const Variable& variable : variables_)
      if (const Value tail = tails.lookup(variable.old);
          tail && (variable.next == nullptr || variable.next->get() != tail))
        to_copy.push_back(first_change[variable.old]);

    for (mlir::OpOperand* target : to_copy) {
      // A reshape that cannot be an alias is itself the copy.
      if (aliases_.erase(target->getOwner()))
        plan_.heads.erase(target->getOwner()->getResult(0));
      else
        copy(*target, "an update must not change the original");
    }
    for (Operation* step : steps())
      for (const auto& [target, result] : in_place_pairs(step))
        plan_.heads[result] = plan_.head_of(target->get());
  }

  /// Puts the chain that `exit` hands out at `place`, or else a copy of it.
  void settle(mlir::OpOperand& exit, PlaceAttr place, bool must_copy) {
    Value head = plan_.head_of(exit.get());
    if (must_copy || plan_.places.contains(head))
      head = copy(exit, must_copy ? "the old value is still read when the new one is made"
                                  : "the value already lies in another place");
    plan_.places[head] = place;
  }

  /// Whether making `head` in the place of `old` would spoil a read of that.
  bool is_read_too_late(Value old, Value head) const {
    return old && is_made_here(head) && llvm::any_of(uses_here(old), [&](mlir::OpOperand& use) {
             auto launch = dyn_cast<LaunchOp>(use.getOwner());
             if (!launch || launch != head.getDefiningOp())
               return !use.getOwner()->isBeforeInBlock(head.getDefiningOp());
             return !can_overwrite(plan_.kernel_of(launch), use.getOperandNumber(),
                                   cast<mlir::OpResult>(head).getResultNumber());
           });
  }

  void place_new_values() {
    const auto pending = llvm::filter_to_vector(variables_, [&](const Variable& variable) {
      return variable.next != nullptr && plan_.head_of(variable.next->get()) != variable.old;
    });
    // What lies in another variable is set aside first, since that one may be written too.
    for (const Variable& variable : pending)
      if (old_values_.contains(plan_.head_of(variable.next->get())))
        copy(*variable.next, "its place may be written before it is read");
    for (const Variable& variable : pending)
      settle(*variable.next, variable.place,
             is_read_too_late(variable.old, plan_.head_of(variable.next->get())));
  }

  void plan_body(LoopOp loop) {
    SmallVector<Variable> carried;
    for (auto [result, old, next] : llvm::zip(loop.getResults(), loop.getBody()->getArguments(),
                                              loop.getBody()->getTerminator()->getOpOperands())) {
      const PlaceAttr place = plan_.places.at(plan_.head_of(result));
      carried.push_back({plan_.places[old] = place, old, &next});
    }
    if (!loop.isParallel()) return BlockPlanner(plan_, *loop.getBody(), carried).run();
    // Iterations run side by side, so each has an arena of its own for what lives within it.
    Arena shared = std::exchange(plan_.arena, {});
    const StringRef shared_space = std::exchange(plan_.space, "private");
    BlockPlanner(plan_, *loop.getBody(), carried).run();
    loop.setPrivateBytes(std::exchange(plan_.arena, std::move(shared)).peak());
    plan_.space = shared_space;
    for (const Variable& stack : carried)
      assert((plan_.head_of(stack.next->get()) == stack.old || stack.place.getSpace() == "state") &&
             "an iteration would copy what others write");
  }

  void place_in_arena() {
    const auto touched = [&](Operation* step) {
      llvm::SetVector<Value> heads;
      for (const Value value : step->getOperands()) heads.insert(plan_.head_of(value));
      for (const Value value : step->getResults()) heads.insert(plan_.head_of(value));
      return heads;
    };
    DenseMap<Value, Operation*> last_step; // of the chains that need room in the arena
    for (Operation* step : steps())
      for (const Value head : touched(step))
        if (!plan_.places.contains(head)) last_step[head] = step;

    for (Operation* step : steps()) {
      SmallVector<mlir::Attribute> places;
      for (const Value result : step->getResults()) {
        PlaceAttr& known = plan_.places[plan_.head_of(result)];
        if (!known) known = plan_.place(plan_.space, plan_.arena.allocate(type_of(result).max_bytes()));
        places.push_back(known);
      }
      step->setAttr("places", mlir::ArrayAttr::get(step->getContext(), places));
      if (auto loop = dyn_cast<LoopOp>(step)) plan_body(loop);
      for (const Value head : touched(step))
        if (last_step.lookup(head) == step) plan_.arena.release(plan_.places[head].getAt());
    }
  }

  Plan& plan_;
  mlir::Block& block_;
  SmallVector<Variable> variables_;
  llvm::DenseSet<Value> old_values_;
  llvm::DenseSet<Operation*> aliases_;
};

PlaceAttr place_of_symbol(const Plan& plan, mlir::StringAttr name) {
  if (auto state = plan.symbols.lookup<StateOp>(name))
    return plan.place("state", state.getOffsetAttr().getInt());
  auto parameter = plan.symbols.lookup<ParameterOp>(name);
  if (const mlir::IntegerAttr offset = parameter.getStateOffsetAttr())
    return plan.place("state", offset.getInt());
  return plan.place("weights", parameter.getOffsetAttr().getInt());
}

void plan_entry(EntryOp entry, mlir::SymbolTable& symbols) {
  Plan plan{symbols};
  int64_t number = 0;
  for (InputOp input : entry.getOps<InputOp>())
    input.setPlaceAttr(plan.places[input] = plan.place("input", number++));

  llvm::MapVector<mlir::StringAttr, Variable> variables;
  const auto variable = [&](mlir::FlatSymbolRefAttr name) -> Variable& {
    return variables.try_emplace(name.getAttr(), Variable{place_of_symbol(plan, name.getAttr())})
        .first->second;
  };
  for (ReadOp read : llvm::make_early_inc_range(entry.getOps<ReadOp>())) {
    Variable& known = variable(read.getVariableAttr());
    if (known.old) {
      read.replaceAllUsesWith(known.old);
      read.erase();
    } else {
      known.old = read;
      read.setPlaceAttr(plan.places[read] = known.place);
    }
  }
  for (WriteOp write : entry.getOps<WriteOp>())
    variable(write.getVariableAttr()).next = &write.getValueMutable();

  BlockPlanner(plan, *entry.getBody(), llvm::to_vector(variables.values())).run();
  entry.setArenaBytes(plan.arena.peak());
}

/// Places the state after what `shared` holds, and gives the size of all. Several slots come last, each a
/// whole number of pages, so that a slot in use makes no page of another resident.
int64_t plan_state(ModuleOp module, Arena& shared) {
  constexpr int64_t page_bytes = 4096;
  const mlir::IntegerAttr slots = attrs::slots.of(module);
  SmallVector<StateOp> in_slots;
  for (StateOp op : module.getOps<StateOp>()) {
    if (slots && op.getPerSequence())
      in_slots.push_back(op);
    else
      op.setOffset(shared.allocate(type_of(op.getType()).max_bytes()));
  }
  if (!slots) return shared.peak();
  const int64_t first = llvm::divideCeilSigned(shared.peak(), page_bytes) * page_bytes;
  Arena slot;
  for (StateOp op : in_slots) op.setOffset(first + slot.allocate(type_of(op.getType()).max_bytes()));
  const int64_t bytes = llvm::divideCeilSigned(slot.peak(), page_bytes) * page_bytes;
  attrs::slot_bytes.set(module, mlir::Builder(module).getI64IntegerAttr(bytes));
  const int64_t total = first + (slots.getInt() * bytes);
  require_within_memory_limit(total);
  return total;
}

} // namespace

void plan_memory(ModuleOp module) {
  Arena weights;
  Arena unfolded;
  Arena state;
  const llvm::DenseSet<mlir::StringAttr> trained = trained_parameters(module);
  for (ParameterOp op : module.getOps<ParameterOp>()) {
    const int64_t bytes = type_of(op.getStoredType()).max_bytes();
    if (!op.getDropped()) op.setOffset(weights.allocate(bytes));
    if (!op.getSources()) op.setUnfoldedOffset(unfolded.allocate(bytes));
    if (trained.contains(op.getSymNameAttr())) op.setStateOffset(state.allocate(bytes));
  }
  mlir::Builder builder(module);
  attrs::weight_bytes.set(module, builder.getI64IntegerAttr(weights.peak()));
  attrs::unfolded_bytes.set(module, builder.getI64IntegerAttr(unfolded.peak()));
  attrs::state_bytes.set(module, builder.getI64IntegerAttr(plan_state(module, state)));

  mlir::SymbolTable symbols(module);
  for (const EntryOp entry : module.getOps<EntryOp>()) plan_entry(entry, symbols);
}

} // namespace fhc
