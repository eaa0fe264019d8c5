// The cost model for rematerialisation: whether a value that several kernels read is better stored or
// computed again by each.
//
// The unit is one pass over the value's own size in memory. Storing costs two, since a line is read before
// it is written. Next to that arithmetic is cheap: even an exponential costs less than a pass.
#include "compiler/analysis/memory_order.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/fusion/fusion.h"

namespace fhc {
namespace {

constexpr double load_cost = 1;
constexpr double store_cost = 2;
constexpr double strided_cost = 4;
constexpr double branching_cost = 2; // parts meet within a row, perhaps within a vector
constexpr double function_cost = 0.05;
constexpr double costly_function_cost = 0.7;
constexpr double long_function_cost = 4; // pow, and the costly functions in f64
constexpr double never = 1e6;

double size_of(Value value) {
  return static_cast<double>(std::max<int64_t>(1, element_count(shape_of(value)).max()));
}

} // namespace

double cost_of_op(Operation* op) {
  if (isa<GatherOp>(op)) return never;
  if (is_strided_view(op)) return strided_cost;
  if (auto concat = dyn_cast<ConcatOp>(op); concat && concat.getAxis() == type_of(concat).rank() - 1)
    return branching_cost;
  auto map = dyn_cast<MapOp>(op);
  if (!map) return 0;
  if (!info(map.getFunction()).is_costly) return function_cost;
  const bool is_long = map.getFunction() == Function::pow || type_of(map).dtype == DType::f64;
  return is_long ? long_function_cost : costly_function_cost;
}

double cost_of_reading(Value operand, Value result) {
  while (auto broadcast = operand.getDefiningOp<BroadcastOp>()) operand = broadcast.getInput();
  return load_cost * std::min(1.0, size_of(operand) / size_of(result));
}

double cost_of_storing(size_t readers) { return store_cost + (static_cast<double>(readers) * load_cost); }

RecomputeCosts::RecomputeCosts(mlir::Block& block, const FusionPlan& plan) {
  // This has what it costs a reader to get each value, by a guess at whether it will be stored.
  DenseMap<Value, double> to_get;
  for (Operation& op : block) {
    if (op.getNumResults() != 1 || plan.home.contains(&op) || isa<InputOp, ReadOp, ReduceOp, UpdateOp>(op))
      continue;
    double cost = cost_of_op(&op);
    for (const Value operand : llvm::SetVector<Value>(op.operand_begin(), op.operand_end()))
      cost +=
          to_get.lookup_or(operand, load_cost) * std::min(1.0, size_of(operand) / size_of(op.getResult(0)));

    costs_[&op] = cost;
    const auto users = llvm::DenseSet<Operation*>(op.user_begin(), op.user_end()).size();
    if (is_free(&op) || is_cheaper_than_storing(&op, users)) to_get[op.getResult(0)] = cost;
  }
}

bool RecomputeCosts::is_cheaper_than_storing(Operation* op, size_t readers) const {
  // It is computed once in any case.
  return (static_cast<double>(readers) - 1) * costs_.lookup_or(op, never) <= cost_of_storing(readers);
}

} // namespace fhc
