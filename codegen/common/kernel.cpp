#include "codegen/common/kernel.h"

#include "codegen/common/blocks.h"
#include "codegen/common/constants.h"
#include "codegen/common/numerics.h"
#include "compiler/analysis/memory_order.h"

namespace fhc {

Kernel::Kernel(KernelOp op, Builder& builder, mlir::ValueRange tensors, int64_t reduction_lanes)
    : op(op), code(builder), indices(builder), elements(indices, reduction_lanes), tensors_(tensors),
      adjacent_axes_(adjacent_axes(op)) {
  for (const Value tensor : op.getBody()->getArguments())
    elements.bind(tensor, [this, tensor](const Coordinates& coordinates, const Lanes& lanes) {
      return argument(tensor).load(indices.flatten(coordinates, shape_of(tensor)), lanes);
    });
  for (DenseOp numbers : op.getOps<DenseOp>()) {
    const Buffer table(indices, address_of_constants(code, numbers), type_of(numbers).dtype);
    elements.bind(numbers,
                  [table](const Coordinates& at, const Lanes& lanes) { return table.load(at[0], lanes); });
  }
  for (DequantizeOp matrix : op.getOps<DequantizeOp>())
    elements.bind(matrix, [this, matrix](const Coordinates& at, const Lanes& lanes) mutable {
      const BlockReader reader(indices, matrix, argument(matrix.getInput()));
      return convert(reader.value(at[0], at[1], lanes), DType::f32, type_of(matrix).dtype);
    });
}

Buffer Kernel::argument(Value tensor) {
  return {indices, {code, tensors_[cast<mlir::BlockArgument>(tensor).getArgNumber()]}, type_of(tensor).dtype};
}

Buffer Kernel::result(Value yielded) {
  const size_t number = llvm::find(op.getYielded(), yielded) - op.getYielded().begin();
  return {indices, {code, tensors_[op.getBody()->getNumArguments() + number]}, type_of(yielded).dtype};
}

std::optional<int64_t> Kernel::adjacent_axis(Value tensor) const {
  const auto known = adjacent_axes_.find(tensor);
  return known != adjacent_axes_.end() ? std::optional(known->second) : std::nullopt;
}

Value Kernel::computed_part(Value yielded) {
  auto update = yielded.getDefiningOp<UpdateOp>();
  return update ? update.getPatch() : yielded;
}

void Kernel::produce(Value yielded, const Coordinates& coordinates, const Lanes& lanes) {
  store(yielded, coordinates, elements.at(computed_part(yielded), coordinates, lanes), lanes);
}

void Kernel::store(Value yielded, const Coordinates& coordinates, Val value, const Lanes& lanes) {
  Coordinates place = coordinates;
  if (auto update = yielded.getDefiningOp<UpdateOp>())
    place[update.getAxis()] = place[update.getAxis()] + indices.of(update.getStart());
  result(yielded).store(indices.flatten(place, shape_of(yielded)), value, lanes);
}

void Kernel::produce_all(const Coordinates& coordinates, const Lanes& lanes) {
  if (auto reshape = op.getYielded().front().getDefiningOp<ReshapeOp>())
    return result(reshape).store(indices.flatten(coordinates, shape_of(reshape.getInput())),
                                 elements.at(reshape.getInput(), coordinates, lanes), lanes);
  // All are computed before any is stored, since a result may lie where an argument does.
  Vals values;
  for (const Value yielded : op.getYielded())
    values.push_back(elements.at(computed_part(yielded), coordinates, lanes));
  for (const auto [yielded, value] : llvm::zip(op.getYielded(), values))
    store(yielded, coordinates, value, lanes);
}

Reductions find_reductions(KernelOp kernel) {
  Reductions found;
  for (ReduceOp reduce : kernel.getOps<ReduceOp>()) {
    const Shape& shape = shape_of(reduce.getInput());
    const std::optional<int64_t> last = last_long_axis(shape);
    found.along_rows |= last && llvm::is_contained(reduce.getAxes(), *last);
    found.largest_input = std::max(found.largest_input, element_count(shape).max());
  }
  return found;
}

SmallVector<ReduceOp> reductions_under(Value value) {
  llvm::SetVector<Operation*> ops;
  if (value.getDefiningOp() != nullptr) ops.insert(value.getDefiningOp());
  SmallVector<ReduceOp> found;
  for (size_t i = 0; i < ops.size(); ++i) {
    if (auto reduce = dyn_cast<ReduceOp>(ops[i])) found.push_back(reduce);
    for (const Value operand : ops[i]->getOperands())
      if (operand.getDefiningOp() != nullptr) ops.insert(operand.getDefiningOp());
  }
  return found;
}

Value loop_root(KernelOp kernel) {
  const Value yielded = kernel.getYielded().front();
  auto reshape = yielded.getDefiningOp<ReshapeOp>();
  return reshape ? reshape.getInput() : Kernel::computed_part(yielded);
}

} // namespace fhc
