// Integer GEMM: bytes with one scale for each row times bytes with one for each channel (the compute type
// `int8_row`). The inner loop holds only dot products, on the panels as they lie:
//
//     result = row_scale * (channel_scale * dot(levels - zero, codes) + channel_offset * sum(codes))
//
// Integer sums are exact, so a row has the same bits in any tile.
#pragma once

#include "codegen/cpu/matmul/quantized_gemm.h"

namespace fhc::cpu {

/// The left operand in a worker's scratch.
class ScaledRows {
public:
  /// Serves all the kernel's contractions, and has room for `capacity` rows.
  ScaledRows(Kernel& kernel, int64_t capacity, int64_t depth);

  void pack(const Index& rows, QuantizedActivations::Read read) const;

  /// `part` counts the words of a unit; see `ByteDots::parts`.
  Val codes(const Index& row, const Index& unit, int64_t part) const {
    return words_.load((row * row_words_) + (unit * unit_words) + part);
  }
  Val scale(const Index& row) const { return scales_.load(row); }
  /// The sum of a row's codes.
  Val sum(const Index& row) const { return sums_.load(row); }

  const ByteDots dots;
  const int64_t units;
  const int64_t unit_words;

private:
  Kernel& kernel_;
  int64_t depth_;
  int64_t row_words_;
  Buffer words_;
  Buffer scales_;
  Buffer sums_;
};

class IntegerGemm {
public:
  /// `row_count` is the contraction's.
  IntegerGemm(Kernel& kernel, ContractOp op, Dim row_count, const FloatTile& tile, const ScaledRows& left);

  /// Fills the block of `product`, whose columns and rows are padded to whole tiles.
  void emit(const Block& block, const ScratchMatrix& product) const;

private:
  /// The corner is a row of the block, and a column of the matrix.
  void multiply_tile(const Microkernel& tile, const Index& row, const Index& column,
                     const ScratchMatrix& into, function_ref<void(const Index& unit)> prefetch) const;
  BlockReader::Place place(const Index& column, const Index& unit) const;

  Kernel& kernel_;
  IndexBuilder& indices_;
  const ScaledRows& left_;
  Dim row_count_;
  FloatTile tile_;
  BlockReader right_;
  Runs plan_;
  int64_t lanes_;
  int64_t stored_columns_;
};

} // namespace fhc::cpu
