#include "codegen/cpu/matmul/bf16_pairs.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc::cpu {
namespace {

/// Both floats must be exact in bf16, so that their low halves are zero.
Val words_of(Val even, Val odd) {
  const mlir::Type word = even.builder().ops.getI32Type();
  return shift_right_unsigned(reinterpret(word, even), 16) | (reinterpret(word, odd) & -0x10000);
}

Val add_dots(Val left, Val right, Val sums) {
  Builder& code = sums.builder();
  const auto halves = [&](Val words) { return reinterpret(code.ops.getBF16Type(), words).value(); };
  return code.emit<mlir::LLVM::CallIntrinsicOp>(
      sums.type(), code.ops.getStringAttr("llvm.x86.avx512bf16.dpbf16ps.512"),
      mlir::ValueRange{sums.value(), halves(right), halves(left.spread(right.lanes()))});
}

} // namespace

Bf16Pairs::Bf16Pairs(Kernel& kernel, const ScratchMatrix& left, int64_t rows, int64_t depth, int64_t columns)
    : kernel_(kernel), indices_(kernel.indices), lanes_(kernel.target.lanes()), columns_(columns),
      floats_(left), right_(kernel.scratch(DType::i32, llvm::divideCeilSigned(depth, 2) * columns)) {
  const int64_t pairs = llvm::divideCeilSigned(depth, 2);
  const bool is_k_major = left.column_stride != 1;
  const int64_t stride = stride_for(is_k_major ? rows : pairs, DType::i32);
  left_ = {kernel.scratch(DType::i32, stride * (is_k_major ? pairs : rows)), is_k_major ? 1 : stride,
           is_k_major ? stride : 1};
}

Val Bf16Pairs::pair_at(const Index& pair, const Index& depth, function_ref<Val(Index k)> vector) const {
  const Index next = (pair * 2) + 1;
  if (depth.is_multiple_of(2)) return words_of(vector(pair * 2), vector(next));
  const Val odd = select(indices_.value(next) < indices_.value(depth), vector(min(next, depth - 1)), 0);
  return words_of(vector(pair * 2), odd);
}

void Bf16Pairs::pack_left(const Index& rows, const Index& first_k, const Index& depth) const {
  if (floats_.column_stride != 1)
    return indices_.for_each(ceil_div(depth, 2), [&](const Index& pair) {
      indices_.for_each(rows, lanes_, [&](const Index& row) {
        const auto vector = [&](const Index& k) {
          return floats_.buffer.load_vector(((first_k + k) * floats_.column_stride) + row, lanes_);
        };
        left_.buffer.store_vector((pair * left_.column_stride) + row, pair_at(pair, depth, vector));
      });
    });
  // The high half of each float is its bf16, and masked lanes are loaded as zeros.
  const auto high_halves = llvm::map_to_vector(llvm::seq(2 * lanes_), [](int64_t i) { return (2 * i) + 1; });
  indices_.for_each(rows, [&](const Index& row) {
    indices_.for_each_vector(depth, 2 * lanes_, [&](const Index& k, const Lanes& active) {
      const Val floats = floats_.buffer.load((row * floats_.row_stride) + first_k + k, active);
      const Val halves = reinterpret(kernel_.code.ops.getI16Type(), floats.spread(2 * lanes_));
      left_.buffer.from(row * left_.row_stride, DType::i32)
          .store_vector(k.first_lane() / 2,
                        reinterpret(kernel_.code.ops.getI32Type(), pick_lanes(halves, halves, high_halves)));
    });
  });
}

void Bf16Pairs::pack_right(const Index& depth, function_ref<Val(Index k, int64_t column)> vector) const {
  indices_.for_each(ceil_div(depth, 2), [&](const Index& pair) {
    for (int64_t column = 0; column < columns_; column += lanes_)
      right_.store_vector((pair * columns_) + column,
                          pair_at(pair, depth, [&](const Index& k) { return vector(k, column); }));
  });
}

Vals Bf16Pairs::multiply(const Microkernel& tile, const Index& first_row, const Index& depth,
                         const Vals& sums) const {
  const auto scalar = [&](int64_t row, const Index& pair) {
    return left_.buffer.load(((first_row + row) * left_.row_stride) + (pair * left_.column_stride));
  };
  const auto vector = [&](const Index& pair, int64_t column) {
    return right_.load_vector((pair * columns_) + column, lanes_);
  };
  const auto accumulate = [](Val left, Val right, Val sum) { return add_dots(left, right, sum); };
  return tile.multiply(indices_, ceil_div(depth, 2), sums, {scalar, vector, accumulate});
}

} // namespace fhc::cpu
