#include "codegen/cpu/microkernels/microkernel.h"

#include "codegen/common/numerics.h"

namespace fhc::cpu {

Vals Microkernel::multiply(IndexBuilder& indices, const Index& depth, const Vals& sums,
                           const Factors& factors) const {
  const int64_t unroll = depth.is_multiple_of(2) ? 2 : 1;
  return indices.fold(depth, unroll, sums, [&](const Index& first, Vals next) {
    if (factors.prefetch) factors.prefetch(first);
    for (int64_t step = 0; step < unroll; ++step) {
      Vals right;
      for (int64_t v = 0; v < vectors; ++v) right.push_back(factors.vector(first + step, v * lanes));
      for (int64_t row = 0; row < rows; ++row) {
        const Val left = as_factor(factors.scalar(row, first + step), lanes);
        for (int64_t v = 0; v < vectors; ++v) {
          Val& sum = next[(row * vectors) + v];
          sum = factors.accumulate ? factors.accumulate(left, right[v], sum) : mul_add(left, right[v], sum);
          // Without this, LLVM would load the next step's factors early, into registers that hold sums.
          if (indices.code.is_for_arm) sum = opaque(sum);
        }
      }
    }
    return next;
  });
}

void Microkernel::add(const Vals& sums, const Buffer& buffer, const Index& offset, int64_t row_stride) const {
  for (int64_t i = 0; i < rows * vectors; ++i) {
    const Index at = offset + offset_of(i, row_stride);
    buffer.store_vector(at, buffer.load_vector(at, lanes) + sums[i]);
  }
}

Vals Microkernel::zeros(Builder& code, DType dtype) const {
  return Vals(rows * vectors, code.constant(Builder::vector_of(register_type(code, dtype), lanes), 0));
}

Vals Microkernel::load(const Buffer& buffer, const Index& offset, int64_t row_stride) const {
  Vals sums;
  for (int64_t i = 0; i < rows * vectors; ++i)
    sums.push_back(buffer.load_vector(offset + offset_of(i, row_stride), lanes));
  return sums;
}

void Microkernel::store(const Vals& sums, const Buffer& buffer, const Index& offset,
                        int64_t row_stride) const {
  for (int64_t i = 0; i < rows * vectors; ++i)
    buffer.store_vector(offset + offset_of(i, row_stride), sums[i]);
}

} // namespace fhc::cpu
