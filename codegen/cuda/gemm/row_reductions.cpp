#include "codegen/cuda/gemm/row_reductions.h"

namespace fhc::cuda {
namespace {

constexpr int64_t max_in_row = 64;

} // namespace

SmallVector<RowReductions::Reduction> RowReductions::find(const Contractions& matmul) {
  const Dim all_rows = matmul.batch_count() * matmul.row_count();
  llvm::DenseSet<Value> needed = {matmul.left};
  SmallVector<Reduction> found;
  for (Operation& op : llvm::reverse(Value(matmul.left).getParentBlock()->without_terminator())) {
    if (!needed.contains(op.getResult(0))) continue;
    needed.insert_range(op.getOperands());
    if (!isa<ReduceOp>(op)) continue;
    const Shape& shape = shape_of(op.getResult(0));
    for (int64_t split = 1; split <= std::ssize(shape); ++split) {
      const Shape outer = subshape(shape, 0, split);
      const Shape inner = subshape(shape, split, std::ssize(shape));
      const Dim in_row = element_count(inner);
      if (element_count(outer) != all_rows || !in_row.is_static() || in_row.value() > max_in_row) continue;
      found.insert(found.begin(), {op.getResult(0), outer, inner, in_row.value()});
      break;
    }
  }
  return found;
}

int64_t RowReductions::shared_bytes(const Contractions& matmul, int64_t block_rows) {
  int64_t bytes = 0;
  for (const Reduction& reduction : find(matmul))
    bytes += round_up(block_rows * reduction.in_row * byte_width(type_of(reduction.value).dtype), 128);
  return bytes;
}

RowReductions::RowReductions(Kernel& kernel, const Contractions& matmul, int64_t block_rows)
    : kernel_(kernel), matmul_(matmul), block_rows_(block_rows), reductions_(find(matmul)) {
  for (Reduction& reduction : reductions_) {
    reduction.stored = kernel.shared(type_of(reduction.value).dtype, block_rows * reduction.in_row);
    kernel.elements.bind(reduction.value, [this, &reduction](const Coordinates& at, const Lanes& lanes) {
      return look_up(reduction, at, lanes);
    });
  }
}

Index RowReductions::first_row(const RowBlock& rows) const {
  IndexBuilder& indices = kernel_.indices;
  return (indices.flatten(rows.batch, matmul_.batch_shape) * indices.of(matmul_.row_count())) + rows.first;
}

void RowReductions::compute(const RowBlock& rows) {
  if (reductions_.empty()) return;
  IndexBuilder& indices = kernel_.indices;
  kernel_.for_each_from(kernel_.warp, rows.count, kernel_.warps(), [&](const Index& row) {
    for (const Reduction& reduction : reductions_) {
      indices.for_each(reduction.in_row, [&](const Index& i) {
        Coordinates at = indices.unflatten(first_row(rows) + row, reduction.outer);
        at.append(indices.unflatten(i, reduction.inner));
        const Val value = kernel_.elements.at(reduction.value, at);
        kernel_.code.when(eq(indices.value(kernel_.lane), 0),
                          [&] { reduction.stored.store((i * block_rows_) + row, value); });
      });
    }
  });
  kernel_.barrier();
}

Val RowReductions::read(const RowBlock& rows, const Index& row, const Index& k, const Lanes& lanes) {
  reading_ = {first_row(rows), row};
  const Val value = read_left(kernel_, matmul_, rows, row, k, lanes);
  reading_.reset();
  return value;
}

/// Gives nothing unless the indices prove that the element is of the row that is being read.
Val RowReductions::look_up(const Reduction& reduction, ArrayRef<Index> coordinates,
                           const Lanes& lanes) const {
  if (!reading_) return {};
  const auto& [first, row] = *reading_;
  IndexBuilder& indices = kernel_.indices;
  if (indices.flatten(coordinates.take_front(reduction.outer.size()), reduction.outer) != first + row)
    return {};
  const Index within = indices.flatten(coordinates.take_back(reduction.inner.size()), reduction.inner);
  return reduction.stored.load((within * block_rows_) + row, lanes);
}

} // namespace fhc::cuda
