// The GEMM microkernel: a tile of sums that stays in registers, to which each step of k adds the outer
// product of a few scalars and a few vectors. With AVX2 the tile is 6 rows by 2 vectors: a step loads 2
// vectors, broadcasts 6 scalars and does 12 multiply-adds. Matmul and attention both use it.
#pragma once

#include "codegen/common/memory.h"

namespace fhc::cpu {

/// A sum of more products than this is taken in chunks that each start from zero, so that its error stays
/// small.
inline constexpr int64_t max_plain_depth = 4096;

struct Microkernel {
  int64_t rows;
  int64_t vectors;
  int64_t lanes;

  int64_t columns() const { return vectors * lanes; }
  /// Where a sum lies in a matrix, counted from the first.
  int64_t offset_of(int64_t sum, int64_t row_stride) const {
    return (sum / vectors * row_stride) + (sum % vectors * lanes);
  }

  struct Factors {
    function_ref<Val(int64_t row, Index k)> scalar;
    function_ref<Val(Index k, int64_t column)> vector;
    /// If given, replaces sum + scalar * vector.
    function_ref<Val(Val scalar, Val vector, Val sum)> accumulate = {};
    /// Called once in each iteration of the loop.
    function_ref<void(Index k)> prefetch = {};
  };

  /// Adds the products for k in [0, depth) to `sums`, in that order.
  Vals multiply(IndexBuilder& indices, const Index& depth, const Vals& sums, const Factors& factors) const;

  Vals zeros(Builder& code, DType dtype) const;
  Vals load(const Buffer& buffer, const Index& offset, int64_t row_stride) const;
  void store(const Vals& sums, const Buffer& buffer, const Index& offset, int64_t row_stride) const;
  /// Adds the sums to those that are stored there.
  void add(const Vals& sums, const Buffer& buffer, const Index& offset, int64_t row_stride) const;
};

} // namespace fhc::cpu
