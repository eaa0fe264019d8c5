// Producer (prologue) fusion, backward through the entry. By the time an op is reached, it is known which
// kernels read it and how. It is inlined into them if that is cheaper than storing it. Otherwise it becomes
// the root of a loop kernel.
#include "compiler/analysis/memory_order.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/fusion/fusion.h"

namespace fhc {
namespace {

/// A function of positions and constants alone, such as a mask, is recomputed up to this many ops.
constexpr int max_generator_size = 16;
constexpr int64_t min_padded_row = 16;
constexpr int64_t many_rows = 512;

/// How a kernel runs over a value's elements, from the best case to the worst.
enum class Visit : uint8_t {
  by_rows,  ///< once each, with the last axis innermost; what depends only on the row is hoisted
  once,     ///< about once each, in another order
  picked,   ///< here and there, any number of times
  repeated, ///< many times each
};

/// Sums up how the kernels seen so far read one value.
struct Demand {
  SmallVector<Group*, 2> readers;
  Complexity complexity;
  Visit visit = Visit::by_rows;
  const char* why_stored = nullptr; ///< This is set if the value must be stored.
};

bool keeps_last_axis(const Shape& from, const Shape& to) {
  return !from.empty() && !to.empty() && from.back() == to.back();
}

Visit visit_under_broadcast(const Shape& from, const Shape& to, Visit visit) {
  if (element_count(from) == element_count(to)) return visit;
  const bool spreads_along_rows =
      (from.empty() || from.back() == 1) && element_count(from) * to.back() == element_count(to);
  if (visit == Visit::by_rows && spreads_along_rows) return visit;
  // One number is hoisted out of all loops.
  return element_count(from) == 1 ? Visit::once : Visit::repeated;
}

/// Tells how an operand is visited if its op's result is visited as `visit` says.
Visit visit_of(mlir::OpOperand& operand, Visit visit) {
  Operation* op = operand.getOwner();
  const Shape& from = shape_of(operand.get());
  const Shape& to = shape_of(op->getResult(0));
  const Visit reordered = std::max(visit, Visit::once);
  if (isa<MapOp, ConvertOp, SliceOp, UpdateOp>(op)) return visit;
  if (isa<BroadcastOp>(op) && visit != Visit::picked) return visit_under_broadcast(from, to, visit);
  if (isa<ReshapeOp>(op)) return keeps_last_axis(from, to) ? visit : reordered;
  if (isa<GatherOp>(op) && operand.getOperandNumber() == 1 && from == to && !is_for_gpu(op)) return reordered;
  if (isa<WindowOp, GatherOp>(op)) return Visit::picked;
  if (isa<ContractOp>(op) && operand.getOperandNumber() == 0) return Visit::by_rows;
  // Each block of rows packs the right operand again, which is too often for a costly function.
  if (auto map = operand.get().getDefiningOp<MapOp>();
      isa<ContractOp>(op) && map && info(map.getFunction()).is_costly && from.size() == 2 &&
      element_count(subshape(to, 0, std::ssize(to) - 1)).min() >= many_rows)
    return Visit::repeated;
  if (auto reduce = dyn_cast<ReduceOp>(op);
      reduce && reduce.getAxes() == ArrayRef<int64_t>(std::ssize(from) - 1))
    return visit;
  return reordered;
}

class ProducerFusion {
public:
  ProducerFusion(mlir::Block& entry, FusionPlan& plan) : plan_(plan), costs_(entry, plan) {
    for (Operation& op : entry) measure_generator(&op);
  }

  void visit(Operation* op) {
    if (isa<InputOp, ReadOp>(op)) return;
    if (is_exit(op) || isa<LoopOp>(op)) {
      for (const Value operand : op->getOperands())
        demands_[operand].why_stored =
            isa<LoopOp, YieldOp>(op) ? "it is stored for a loop" : "it is stored as an output or as state";
      return;
    }
    Demand demand = demands_.lookup(op->getResult(0));
    if (Group* group = plan_.home.lookup(op)) {
      demand = {.readers = {group}, .complexity = Complexity::of_start(), .visit = Visit::once};
    } else if (const char* refusal = why_not_inlined(op, demand); refusal == nullptr) {
      for (Group* reader : demand.readers) reader->inlined.push_back(op);
    } else if (demand.why_stored != nullptr || !demand.readers.empty()) {
      if (plan_.refusals) plan_.refusals->as_producer[op] = refusal;
      demand = {.readers = {&plan_.start_group(op)}, .complexity = Complexity::of_start()};
    }
    // A loop kernel runs over what its root reshapes, since both lie alike in memory.
    const bool is_root_reshape = isa<ReshapeOp>(op) && plan_.home.contains(op);
    for (mlir::OpOperand& operand : op->getOpOperands())
      pass_on(demand, operand, is_root_reshape ? demand.visit : visit_of(operand, demand.visit));
  }

private:
  /// Notes the op's size if it is a short, cheap function of positions and constants alone.
  void measure_generator(Operation* op) {
    auto map = dyn_cast<MapOp>(op);
    if (!is_free(op) && !isa<ConvertOp>(op) && (!map || info(map.getFunction()).is_costly)) return;
    int size = 1;
    for (const Value operand : op->getOperands()) {
      const auto known = generator_sizes_.find(operand.getDefiningOp());
      if (known == generator_sizes_.end()) return;
      size += known->second;
    }
    if (size <= max_generator_size) generator_sizes_[op] = size;
  }

  /// Whether the op pads a tensor that a hero's kernel stores anyway. Testing each position then costs less
  /// than a padded copy, provided that one test serves a long row.
  bool pads_stored_rows(Operation* op) const {
    for (op = rows_padded_by(op); op != nullptr; op = rows_padded_by(op))
      if (plan_.home.contains(op)) return true;
    return false;
  }

  /// Gives the op whose long rows this one puts between rows of a constant, or null.
  static Operation* rows_padded_by(Operation* op) {
    auto concat = dyn_cast<ConcatOp>(op);
    if (!concat || is_for_gpu(op) || concat.getAxis() == type_of(concat).rank() - 1 ||
        type_of(concat).extent(-1).min() < min_padded_row)
      return nullptr;
    const auto padded =
        llvm::filter_to_vector(concat.getInputs(), [](Value part) { return !splat_of(part); });
    return padded.size() == 1 ? padded[0].getDefiningOp() : nullptr;
  }

  /// Gives null if the op can be inlined.
  const char* why_not_inlined(Operation* op, const Demand& demand) const {
    if (demand.why_stored != nullptr) return demand.why_stored;
    if (isa<UpdateOp>(op)) return "an update is done in memory";
    if (generator_sizes_.contains(op) || isa<DequantizeOp>(op)) return nullptr;
    if (demand.complexity.is_too_deep()) return "the fused expression would be too deep";
    if (is_free(op))
      return demand.visit == Visit::repeated && is_strided_view(op)
                 ? "it is read again and again, so it is worth laying out in its readers' order"
                 : nullptr;
    if (demand.visit == Visit::repeated) return "a reader would compute each element many times";
    if (demand.visit == Visit::picked && pads_stored_rows(op) && !demand.complexity.is_too_branched())
      return nullptr;
    if (demand.visit == Visit::picked) return "a gather or a window reads it, any number of times";
    if (isa<ReduceOp>(op) && demand.visit != Visit::by_rows)
      return "it is a reduction, and a reader does not go through it row by row";
    if (demand.complexity.is_too_branched()) return "its readers reach it by too many different indices";
    if (!costs_.is_cheaper_than_storing(op, demand.readers.size()))
      return "several kernels read it, and storing it is cheaper than computing it in each";
    return nullptr;
  }

  void pass_on(const Demand& demand, mlir::OpOperand& operand, Visit visit) {
    Demand& inner = demands_[operand.get()];
    if (is_changed_in_place(operand) || reads_panels(operand.getOwner()) ||
        isa<InterleaveOp>(operand.getOwner())) {
      inner.why_stored =
          is_changed_in_place(operand) ? "it is then changed in place" : "it is read as panels, from memory";
      return;
    }
    for (Group* reader : demand.readers)
      if (!llvm::is_contained(inner.readers, reader)) inner.readers.push_back(reader);
    inner.complexity.extend(demand.complexity, operand);
    inner.visit = std::max(inner.visit, visit);
  }

  FusionPlan& plan_;
  RecomputeCosts costs_;
  DenseMap<Value, Demand> demands_;
  DenseMap<Operation*, int> generator_sizes_;
};

} // namespace

bool is_free(Operation* op) {
  return is_view(op) || is_widening(op) || isa<ConstantOp, DenseOp, SizeOp, IotaOp, DequantizeOp>(op);
}

void fuse_producers(mlir::Block& entry, FusionPlan& plan) {
  ProducerFusion fusion(entry, plan);
  for (Operation& op : llvm::reverse(entry)) fusion.visit(&op);
}

} // namespace fhc
