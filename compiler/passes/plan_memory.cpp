// The IR is pure: an update gives a new tensor, and state has an old value and a new one. This pass alone
// lets tensors share memory, and inserts a copy wherever sharing would be seen.
//
// A chain is a tensor with all that are made from it in place; it occupies one buffer. A chain lies in an
// output or in state if it ends there, and otherwise in the arena for as long as it is live.
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/arena.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

class Planner {
public:
  Planner(EntryOp entry, mlir::SymbolTable& symbols)
      : entry_(entry), body_(*entry.getBody()), symbols_(symbols) {}

  void run() {
    place_sources();
    form_chains();
    place_outputs();
    place_writes();
    place_in_arena();
  }

private:
  PlaceAttr place(StringRef space, int64_t at) { return PlaceAttr::get(entry_.getContext(), space, at); }

  Value head_of(Value value) const { return heads_.lookup_or(value, value); }

  StateOp state_of(Value value) const {
    auto read = value.getDefiningOp<ReadOp>();
    return read ? symbols_.lookup<StateOp>(read.getVariableAttr().getAttr()) : StateOp();
  }

  /// Makes `operand` read a fresh copy, made just before `before`.
  Value copy(mlir::OpOperand& operand, Operation* before) {
    OpBuilder builder(before);
    operand.set(launch_as_kernel(builder, symbols_, {}, operand.get()).getResult(0));
    return operand.get();
  }

  Operation* first_result_op() { return &*llvm::find_if(body_, llvm::IsaPred<OutputOp, WriteOp>); }

  void place_sources() {
    int64_t number = 0;
    for (InputOp input : body_.getOps<InputOp>())
      input.setPlaceAttr(places_[input] = place("input", number++));
    for (ReadOp read : llvm::make_early_inc_range(body_.getOps<ReadOp>())) {
      const mlir::StringAttr name = read.getVariableAttr().getAttr();
      if (const auto [first, is_new] = reads_.try_emplace(name, read); !is_new) {
        read.replaceAllUsesWith(first->second);
        read.erase();
      } else if (StateOp state = state_of(read)) {
        read.setPlaceAttr(places_[read] = place("state", state.getOffsetAttr().getInt()));
      } else {
        const int64_t offset = symbols_.lookup<ParameterOp>(name).getOffsetAttr().getInt();
        read.setPlaceAttr(places_[read] = place("weights", offset));
      }
    }
  }

  /// The pairs of an argument and the result that its kernel makes of it in place.
  SmallVector<std::pair<mlir::OpOperand*, Value>> in_place_pairs(LaunchOp launch) const {
    SmallVector<std::pair<mlir::OpOperand*, Value>> pairs;
    auto kernel = symbols_.lookup<KernelOp>(launch.getKernelAttr().getAttr());
    for (const auto [yielded, result] : llvm::zip(kernel.getYielded(), launch.getResults()))
      if (Operation* op = yielded.getDefiningOp(); llvm::isa_and_present<UpdateOp, ScatterOp>(op))
        pairs.emplace_back(&launch->getOpOperand(cast<mlir::BlockArgument>(op->getOperand(0)).getArgNumber()),
                           result);
    return pairs;
  }

  static bool is_last_use(mlir::OpOperand& use) {
    return llvm::all_of(use.get().getUses(), [&](mlir::OpOperand& other) {
      return &other == &use || other.getOwner()->isBeforeInBlock(use.getOwner());
    });
  }

  void form_chains() {
    DenseMap<Value, mlir::OpOperand*> first_change; // of each chain, by its head
    DenseMap<Value, Value> tails;
    SmallVector<mlir::OpOperand*> to_copy;
    for (const LaunchOp launch : body_.getOps<LaunchOp>()) {
      for (const auto [target, result] : in_place_pairs(launch)) {
        const Value old = target->get();
        if (!is_last_use(*target) || (!old.getDefiningOp<LaunchOp>() && !state_of(old))) {
          to_copy.push_back(target);
          continue;
        }
        const Value head = head_of(old);
        first_change.try_emplace(head, target);
        heads_[result] = head;
        tails[head] = result;
      }
    }
    // State may change in place only on the way to its new value.
    for (ReadOp read : body_.getOps<ReadOp>()) {
      const auto writes_back = [&](Operation* user) {
        auto write = dyn_cast<WriteOp>(user);
        return write && write.getVariableAttr() == read.getVariableAttr();
      };
      if (const Value tail = tails.lookup(read); tail && llvm::none_of(tail.getUsers(), writes_back))
        to_copy.push_back(first_change[read]);
    }

    for (mlir::OpOperand* target : to_copy) copy(*target, target->getOwner());
    for (const LaunchOp launch : body_.getOps<LaunchOp>())
      for (const auto [target, result] : in_place_pairs(launch)) heads_[result] = head_of(target->get());
  }

  void place_outputs() {
    int64_t number = 0;
    for (OutputOp output : body_.getOps<OutputOp>()) {
      Value head = head_of(output.getValue());
      if (places_.contains(head)) head = copy(output.getValueMutable(), first_result_op());
      places_[head] = place("output", number++);
    }
  }

  void place_writes() {
    const auto state_place = [&](WriteOp write) {
      return place("state",
                   symbols_.lookup<StateOp>(write.getVariableAttr().getAttr()).getOffsetAttr().getInt());
    };
    SmallVector<WriteOp> pending;
    for (WriteOp write : body_.getOps<WriteOp>())
      if (head_of(write.getValue()) != reads_.lookup(write.getVariableAttr().getAttr()))
        pending.push_back(write);

    // What lies in other state is set aside first, since that state may be written too.
    for (WriteOp write : pending)
      if (state_of(head_of(write.getValue()))) copy(write.getValueMutable(), first_result_op());

    for (WriteOp write : pending) {
      Value head = head_of(write.getValue());
      const Value old = reads_.lookup(write.getVariableAttr().getAttr());
      const auto reads_too_late = [&](Operation* user) {
        return !user->isBeforeInBlock(head.getDefiningOp());
      };
      if (places_.contains(head) || (old && llvm::any_of(old.getUsers(), reads_too_late)))
        head = copy(write.getValueMutable(), first_result_op());
      places_[head] = state_place(write);
    }
  }

  void place_in_arena() {
    DenseMap<Value, Operation*> last_launch;
    const auto touched = [&](LaunchOp launch) {
      llvm::SetVector<Value> heads;
      for (const Value value : launch.getOperands()) heads.insert(head_of(value));
      for (const Value value : launch.getResults()) heads.insert(head_of(value));
      return heads;
    };
    for (const LaunchOp launch : body_.getOps<LaunchOp>())
      for (const Value head : touched(launch)) last_launch[head] = launch;

    Arena arena;
    for (LaunchOp launch : body_.getOps<LaunchOp>()) {
      SmallVector<mlir::Attribute> places;
      for (const Value result : launch.getResults()) {
        PlaceAttr& known = places_[head_of(result)];
        if (!known) known = place("arena", arena.allocate(type_of(result).max_bytes()));
        places.push_back(known);
      }
      launch.setPlacesAttr(mlir::ArrayAttr::get(launch.getContext(), places));
      for (const Value head : touched(launch))
        if (last_launch[head] == launch && places_[head].getSpace() == "arena")
          arena.release(places_[head].getAt());
    }
    entry_.setArenaBytes(arena.peak());
  }

  EntryOp entry_;
  mlir::Block& body_;
  mlir::SymbolTable& symbols_;
  DenseMap<mlir::StringAttr, Value> reads_;
  DenseMap<Value, Value> heads_;
  DenseMap<Value, PlaceAttr> places_; ///< of each chain, by its head
};

} // namespace

void plan_memory(ModuleOp module) {
  Arena weights;
  Arena state;
  for (ParameterOp op : module.getOps<ParameterOp>())
    op.setOffset(weights.allocate(type_of(op.getStoredType()).max_bytes()));
  for (StateOp op : module.getOps<StateOp>()) op.setOffset(state.allocate(type_of(op.getType()).max_bytes()));
  mlir::Builder builder(module);
  module->setAttr("fh.weight_bytes", builder.getI64IntegerAttr(weights.peak()));
  module->setAttr("fh.state_bytes", builder.getI64IntegerAttr(state.peak()));

  mlir::SymbolTable symbols(module);
  for (const EntryOp entry : module.getOps<EntryOp>()) Planner(entry, symbols).run();
}

} // namespace fhc
