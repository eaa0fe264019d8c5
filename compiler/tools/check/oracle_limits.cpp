// Estimates what a call would cost the evaluator, before it is made.
#include "compiler/ir/properties.h"
#include "compiler/tools/check/oracle.h"

#include <llvm/Support/FormatVariadic.h>

namespace fhc::checking {
namespace {

constexpr double max_evaluator_bytes = 4e9;
constexpr double max_evaluator_steps = 1e11;
/// An element of any op takes the evaluator about as long as this many multiply-adds.
constexpr double steps_per_element = 30;

double elements_of(Value value, const Sizes& sizes) {
  double count = 1;
  for (const Dim& extent : shape_of(value))
    count *= static_cast<double>(std::max<int64_t>(reference::value_of(extent, sizes), 0));
  return count;
}

double steps_of(Operation& op, const Sizes& sizes) {
  const auto extent = [&](Value value, int64_t axis) {
    return static_cast<double>(reference::value_of(type_of(value).extent(axis), sizes));
  };
  double each = steps_per_element;
  if (isa<ContractOp>(op)) each += extent(op.getOperand(0), -1);
  if (isa<AttentionOp>(op)) each += 2 * extent(op.getOperand(1), -3);
  double steps = 0;
  for (const Value result : op.getResults()) steps += each * elements_of(result, sizes);
  if (auto scan = dyn_cast<ScanOp>(op))
    for (Operation& inner : *scan.getBody())
      steps += extent(scan.getInputs()[scan.getCarried()], 0) * steps_of(inner, sizes);
  return steps;
}

/// Walks backward, so that a value is live from its last use on. Outputs are copied, and kept to the end.
double peak_bytes(EntryOp entry, const Sizes& sizes) {
  llvm::DenseSet<Value> live;
  double elements = 0;
  double peak = 0;
  for (Operation& op : llvm::reverse(*entry.getBody())) {
    if (is_exit(&op)) peak = std::max(peak, elements += elements_of(op.getOperand(0), sizes));
    for (const Value operand : llvm::concat<Value>(llvm::to_vector(op.getOperands()), captures_of(&op)))
      if (live.insert(operand).second) elements += elements_of(operand, sizes);
    peak = std::max(peak, elements);
    for (const Value result : op.getResults())
      if (live.erase(result)) elements -= elements_of(result, sizes);
  }
  return peak * sizeof(reference::Number);
}

} // namespace

std::string Oracle::excess(Sizes sizes) const {
  for (const fh::Symbol& size : symbols_under(entry())) {
    int64_t& value = sizes.try_emplace(std::string(size.name.view()), size.min).first->second;
    if (value < size.min || value > size.max) value = size.min;
  }
  if (const double bytes = peak_bytes(entry(), sizes); bytes > max_evaluator_bytes)
    return llvm::formatv("{0:f1} GB of memory, and is limited to {1:f0}", bytes / 1e9,
                         max_evaluator_bytes / 1e9);
  double steps = 0;
  for (Operation& op : *entry().getBody()) steps += steps_of(op, sizes);
  if (steps <= max_evaluator_steps) return {};
  return llvm::formatv("{0:e1} steps, and is limited to {1:e0}", steps, max_evaluator_steps);
}

} // namespace fhc::checking
