// One row times floats. The block computes the row for itself, into shared memory; a warp then takes a
// column, and its lanes run along k, 16 bytes of 16-bit weights at a time.
#include "codegen/common/numerics.h"
#include "codegen/cuda/product.h"

namespace fhc::cuda {
namespace {

class FloatRow final : public Product {
public:
  FloatRow(Kernel& kernel, const Contractions& matmul)
      : kernel_(kernel), indices_(kernel.indices), matmul_(matmul), depth_(indices_.of(matmul.depth())),
        is_staged_(matmul.depth().max() * byte_width(matmul.dtype) <= Target::portable_shared_bytes * 3 / 4) {
    if (is_staged_) row_ = kernel.shared(matmul.dtype, matmul.depth().max());
  }

  void prepare(const RowBlock& rows) override {
    if (!is_staged_) return;
    const int64_t lanes = lanes_along(matmul_.depth());
    kernel_.for_each_from(kernel_.thread, depth_ / lanes, kernel_.threads, [&](const Index& i) {
      row_.store_vector(i * lanes,
                        read_left(kernel_, matmul_, rows, 0, (i * lanes).along_lanes(lanes), {lanes}));
    });
    kernel_.barrier();
  }

  Tile multiply(ContractOp op, const RowBlock& rows, const ColumnBlock& columns) override {
    const Buffer tile = kernel_.shared(matmul_.dtype, columns.capacity);
    const int64_t lanes =
        depth_.is_multiple_of(2 * vector_lanes) ? 2 * vector_lanes : lanes_along(matmul_.depth());
    const Val zeros = identity_of(kernel_.code, Function::add, matmul_.dtype).spread(lanes);
    kernel_.for_each_from(kernel_.warp, columns.count, kernel_.warps(), [&](const Index& column) {
      const Val sums = kernel_.fold_from(
          kernel_.lane, depth_ / lanes, warp_size, {zeros}, [&](const Index& i, const Vals& so_far) {
            const Index k = (i * lanes).along_lanes(lanes);
            Coordinates place = rows.batch;
            place.append({columns.first + column, k});
            const Val left =
                is_staged_ ? row_.load(k, {lanes}) : read_left(kernel_, matmul_, rows, 0, k, {lanes});
            return Vals{mul_add(left, kernel_.elements.at(op.getRhs(), place, {lanes}), so_far[0])};
          })[0];
      const Val total = kernel_.combine_lanes(fold_lanes(sums, std::plus<>()), std::plus<>());
      kernel_.code.when(eq(indices_.value(kernel_.lane), 0), [&] { tile.store(column, total); });
    });
    return [=](const Index&, const Index& column, const Lanes& active) { return tile.load(column, active); };
  }

private:
  Kernel& kernel_;
  IndexBuilder& indices_;
  const Contractions& matmul_;
  Index depth_;
  bool is_staged_;
  Buffer row_;
};

} // namespace

Product::Plan float_row_product(const Contractions& matmul) {
  return {256, 1, 8, 8, [&matmul](Kernel& kernel) { return std::make_unique<FloatRow>(kernel, matmul); }};
}

} // namespace fhc::cuda
