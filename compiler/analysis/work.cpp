#include "compiler/analysis/work.h"

#include "compiler/analysis/operands.h"
#include "compiler/ir/interleaving.h"
#include "compiler/ir/properties.h"

#include <llvm/ADT/StringExtras.h>

namespace fhc {
namespace {

/// These are upper bounds on a count of elements. At any sizes, the count is the least of them.
using Bounds = Shape;

Dim elements_of(Value value) { return element_count(shape_of(value)); }

/// Adds a bound, and keeps only those that can be the least.
Bounds also_at_most(Bounds bounds, const Dim& limit) {
  if (llvm::any_of(bounds, [&](const Dim& bound) { return (limit - bound).min() >= 0; })) return bounds;
  Bounds kept;
  for (const Dim& bound : bounds)
    if ((bound - limit).min() < 0) kept.push_back(bound);
  kept.push_back(limit);
  return kept;
}

/// Goes from the results to the arguments, and finds how many elements of each value are needed.
class WorkCounter {
public:
  Work count(KernelOp kernel) && {
    for (const Value result : kernel.getYielded()) store(result);
    for (Operation& op : llvm::reverse(kernel.getBody()->without_terminator())) visit(&op);
    for (const Value argument : kernel.getBody()->getArguments())
      work_.bytes.add(width_of(argument), needed_.lookup(argument));
    return std::move(work_);
  }

private:
  static double width_of(Value value) { return static_cast<double>(byte_width(type_of(value).dtype)); }

  void need(Value value, const Bounds& more) {
    if (more.empty()) return;
    Bounds& known = needed_[value];
    known = also_at_most(known.empty() ? more : Bounds{known[0] + more[0]}, elements_of(value));
  }
  void need_all(Value value) { need(value, {elements_of(value)}); }

  void store(Value result) {
    Value written = result;
    if (auto update = result.getDefiningOp<UpdateOp>()) written = update.getPatch();
    if (auto scatter = result.getDefiningOp<ScatterOp>()) written = scatter.getUpdates();
    work_.bytes.add(width_of(result), also_at_most({elements_of(written)}, elements_of(result)));
    need_all(result);
  }

  void visit(Operation* op) {
    const Bounds needed = needed_.lookup(op->getResult(0));
    if (auto attention = dyn_cast<AttentionOp>(op)) return visit_attention(attention, 1, 1);
    // The backward pass has three products as wide as a key (the scores, dQ and dK), and two as wide as a
    // value (dP and dV).
    if (auto gradient = dyn_cast<AttentionGradOp>(op)) return visit_attention(gradient, 3, 2);
    if (auto matrix = dyn_cast<DequantizeOp>(op)) {
      const auto bytes = static_cast<double>(type_of(matrix.getInput()).max_bytes());
      return work_.bytes.add(bytes / std::max(1.0, static_cast<double>(elements_of(matrix).max())), needed);
    }
    count_operations(op, needed);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (is_changed_in_place(operand)) {
        if (auto scatter = dyn_cast<ScatterOp>(op); scatter && scatter.getAccumulate())
          need(operand.get(), {elements_of(scatter.getUpdates())});
      } else if (is_hero(op) || isa<ReduceOp, UpdateOp>(op)) {
        need_all(operand.get());
      } else {
        need(operand.get(), needed);
      }
    }
  }

  void count_operations(Operation* op, const Bounds& needed) {
    if (op->getNumOperands() == 0 || !is_float(type_of(op->getOperands().back()).dtype)) return;
    if (auto contract = dyn_cast<ContractOp>(op))
      (is_quantized(contract) ? work_.int8_operations : work_.float_operations)
          .add(2, {elements_of(contract) * shape_of(contract.getLhs()).back()});
    else if (isa<MapOp>(op))
      work_.float_operations.add(1, needed);
    else if (isa<ReduceOp, Hero>(op))
      work_.float_operations.add(1, {elements_of(op->getOperands().back())});
  }

  /// Each visible pair of a query and a key takes `key_products` dot products as wide as a key, and
  /// `value_products` as wide as a value.
  void visit_attention(auto op, int64_t key_products, int64_t value_products) {
    const fh::Type& queries = type_of(op.getQueries());
    const Dim tokens = queries.extent(-3);
    const Dim keys = type_of(op.getKeys()).extent(-3);
    const Dim heads = element_count(queries.with_extent(-3, 1).with_extent(-1, 1).shape);
    const Dim hidden = op.getCausal() ? tokens * (tokens - 1) : Dim(0);
    Bounds twice_visible = {heads * ((2 * tokens * keys) - hidden)};
    // A window that is longer than any axis hides nothing, and would overflow these counts.
    const int64_t window = op.getWindow() <= fh::rules::max_extent ? op.getWindow() : 0;
    if (window > 0) twice_visible.push_back(2 * heads * tokens * window);
    const int64_t width = (key_products * queries.extent(-1).value()) +
                          (value_products * type_of(op.getValues()).extent(-1).value());
    work_.float_operations.add(static_cast<double>(width), twice_visible);

    for (const Value operand : op->getOperands()) {
      if (window > 0 && (operand == op.getKeys() || operand == op.getValues()))
        need(operand, {element_count(type_of(operand).with_extent(-3, tokens + window - 1).shape)});
      else
        need_all(operand);
    }
  }

  DenseMap<Value, Bounds> needed_;
  Work work_;
};

std::string spelled(const auto& thing) { return std::string(fh::text(thing).view()); }

std::string as_factor(const std::string& sum) {
  return sum.find(' ') == std::string::npos ? sum : "(" + sum + ")";
}

std::string matmul_label(ArrayRef<ContractOp> siblings) {
  SmallVector<std::string> columns;
  SmallVector<std::string> types;
  for (ContractOp op : siblings) {
    columns.push_back(spelled(shape_of(op).back()));
    const std::string type = stored_type_name(right_storage_of(op));
    if (!llvm::is_contained(types, type)) types.push_back(type);
  }
  ContractOp first = siblings.front();
  const fh::Type& left = type_of(first.getLhs());
  const int64_t batch_rank = type_of(first.getRhs()).rank() - 2;
  const auto product = [&](int64_t begin, int64_t end) {
    return as_factor(spelled(element_count(subshape(left.shape, begin, end))));
  };
  return "matmul " + (batch_rank > 0 ? product(0, batch_rank) + " of " : "") +
         product(batch_rank, left.rank() - 1) + " x " + as_factor(spelled(left.extent(-1))) + " x " +
         as_factor(llvm::join(columns, " + ")) + " " + llvm::join(types, "/");
}

} // namespace

void Amount::add(double weight, const Shape& bounds) {
  if (bounds.empty()) return;
  auto* same = llvm::find_if(parts, [&](const Part& part) { return part.bounds == bounds; });
  if (same == parts.end())
    parts.push_back({weight, bounds});
  else
    same->weight += weight;
}

double Amount::at(function_ref<int64_t(const Dim&)> evaluate) const {
  double sum = 0;
  for (const Part& part : parts) {
    const int64_t least = std::ranges::min(llvm::map_to_vector(part.bounds, evaluate));
    sum += part.weight * static_cast<double>(std::max<int64_t>(least, 0));
  }
  return sum;
}

Work work_of(KernelOp kernel) { return WorkCounter().count(kernel); }

std::string label_of(KernelOp kernel) {
  mlir::Block& body = *kernel.getBody();
  if (const auto siblings = llvm::to_vector(body.getOps<ContractOp>()); !siblings.empty())
    return matmul_label(siblings);
  for (Operation& op : body) {
    const std::string name = op.getName().stripDialect().str() + " ";
    if (isa<AttentionOp, AttentionGradOp>(op))
      return name + spelled(shape_of(op.getOperand(0))) + " on " +
             as_factor(spelled(type_of(op.getOperand(1)).extent(-3))) + " keys";
    if (is_hero(&op)) return name + spelled(type_of(op.getResult(0)));
  }

  Value result = kernel.getYielded().front();
  if (auto reduce = result.getDefiningOp<ReduceOp>())
    return "reduce " + spelled(type_of(reduce.getInput())) + " to " + spelled(shape_of(result));
  if (auto update = result.getDefiningOp<UpdateOp>()) return "update " + spelled(type_of(update.getPatch()));
  const char* kind = body.getOps<MapOp>().empty() ? "copy " : "map ";
  if (!body.getOps<ReduceOp>().empty()) kind = "reduce and map ";
  if (!body.getOps<GatherOp>().empty()) kind = "gather ";
  return kind + spelled(type_of(result));
}

} // namespace fhc
