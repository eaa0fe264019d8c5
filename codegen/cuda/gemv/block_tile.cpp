#include "codegen/cuda/gemv/block_tile.h"

#include "codegen/common/numerics.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {

BlockTile::BlockTile(Kernel& kernel, const Contractions& matmul, const GemvPlan& plan,
                     const GemvPlan::Part& part, const RowBlock& rows, Val number, Val tasks)
    : kernel_(kernel), indices_(kernel.indices), matmul_(matmul), plan_(plan), part_(part),
      epilogue_(part.epilogue),
      first_row_((indices_.flatten(rows.batch, matmul.batch_shape) * indices_.of(matmul.row_count())) +
                 rows.first),
      rows_(rows.count), free_threads_(kernel.threads),
      held_(identity_of(kernel.code, Function::add, DType::f32)) {
  const Val all = narrow(indices_, ceil_div(indices_.of(epilogue_.columns()), epilogue_.width()));
  const Val each = divide_unsigned(all, tasks);
  const Val longer = all - (each * tasks);
  first_group_ = widen(indices_, (number * each) + min(number, longer));
  groups_ = widen(indices_, select(number < longer, each + 1, each));
}

Index BlockTile::count(Value value) const {
  const int64_t width = epilogue_.grouping_of(value).width();
  const Index all = indices_.of(matmul_.own_columns(value));
  return all.is_multiple_of(width) ? groups_ * width
                                   : min(first(value) + (groups_ * width), all) - min(first(value), all);
}

Index BlockTile::offset(Value value, const Coordinates& at) const {
  const auto spelled_by = [&](const Axes& axes) {
    return indices_.flatten(llvm::map_to_vector(axes, [&](int64_t axis) { return at[axis]; }),
                            extents(shape_of(value), axes));
  };
  const Tiling& tiling = epilogue_.tiling_of(value);
  const Index row = plan_.rows == 1 ? 0 : spelled_by(tiling.rows) - first_row_;
  return (row * capacity(value)) + epilogue_.grouping_of(value).rank(spelled_by(tiling.columns)) -
         first(value);
}

Vals BlockTile::at_offset(Value value, const Index& offset, const Vals& otherwise,
                          function_ref<Vals(const Coordinates&)> body) const {
  const Index row = plan_.rows == 1 ? 0 : offset / capacity(value);
  const Index within = offset - (row * capacity(value));
  const Val is_inside =
      (indices_.value(row) < indices_.value(rows_)) & (indices_.value(within) < indices_.value(count(value)));
  return kernel_.code.branch(
      is_inside,
      [&] {
        const Index column = epilogue_.grouping_of(value).column(first(value) + within);
        return body(matmul_.coordinates(indices_, value, first_row_ + row, column));
      },
      [&] { return otherwise; });
}

void BlockTile::for_each_element(Value value, const Index& first, int64_t step,
                                 function_ref<void(Index, const Coordinates&)> body) const {
  kernel_.for_each_from(
      first, ((rows_ - 1) * capacity(value)) + count(value), step, [&](const Index& offset) {
        at_offset(value, offset, {}, [&](const Coordinates& at) { return body(offset, at), Vals(); });
      });
}

/// The last warps load the side inputs, since they have the least else to do.
void BlockTile::fetch_side_inputs(bool frozen) {
  for (const Value consumer : epilogue_.values) {
    if (!consumer.getDefiningOp<MapOp>()) continue;
    for (mlir::OpOperand& side : consumer.getDefiningOp()->getOpOperands()) {
      const int64_t threads = round_up(size(consumer), warp_size);
      if (epilogue_.contains(side.get()) || !kernel_.adjacent_axis(side.get()) ||
          type_of(side.get()).dtype != DType::f32 || plan_.frozen.contains(side.get()) != frozen ||
          threads > free_threads_)
        continue;
      first_thread_[&side] = free_threads_ -= threads;
      // For a thread before the first, the offset wraps around, and so lies past the end.
      const Index offset = widen(indices_, narrow(indices_, kernel_.thread - free_threads_));
      held_ = at_offset(consumer, offset, {held_},
                        [&](const Coordinates& at) { return Vals{kernel_.elements.at(side.get(), at)}; })[0];
    }
  }
}

void BlockTile::deposit_side_inputs() {
  if (first_thread_.empty()) return;
  const Buffer sides = kernel_.shared(DType::f32, kernel_.threads);
  sides.store(kernel_.thread, held_);
  for (mlir::OpOperand* side : first_thread_.keys()) {
    auto consumer = cast<MapOp>(side->getOwner());
    kernel_.elements.bind(consumer, [=, this](const Coordinates& at, const Lanes& lanes) mutable {
      Vals operands;
      for (mlir::OpOperand& operand : consumer->getOpOperands())
        operands.push_back(first_thread_.contains(&operand)
                               ? sides.load(offset(consumer, at) + first_thread_.at(&operand), lanes)
                               : kernel_.elements.at(operand.get(), at, lanes));
      return apply(consumer.getFunction(), operands, type_of(consumer).dtype);
    });
  }
}

/// One warp computes each element of the reduction, so that the threads which need it do not each repeat it.
void BlockTile::reduce(Value reduction) {
  const Buffer stored = kernel_.shared(type_of(reduction).dtype, size(reduction));
  for_each_element(reduction, kernel_.warp, kernel_.warps(), [&](const Index& offset, const Coordinates& at) {
    const Val total = kernel_.elements.at(reduction, at);
    kernel_.code.when(eq(indices_.value(kernel_.lane), 0), [&] { stored.store(offset, total); });
  });
  kernel_.barrier();
  kernel_.elements.bind(reduction, [=, this](const Coordinates& at, const Lanes& lanes) {
    return stored.load(offset(reduction, at), lanes);
  });
}

void BlockTile::finish() {
  for (const Value value : epilogue_.values)
    if (value.getDefiningOp<ReduceOp>()) reduce(value);
  for (const Value yielded : kernel_.op.getYielded())
    if (epilogue_.contains(yielded))
      for_each_element(yielded, kernel_.thread, kernel_.threads,
                       [&](const Index&, const Coordinates& at) { kernel_.produce(yielded, at, {}); });
}

} // namespace fhc::cuda
