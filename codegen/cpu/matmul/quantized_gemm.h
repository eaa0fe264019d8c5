// Quantized GEMM and GEMV: int8 activations times the panels of a block-quantized matrix, on integers.
//
// For Q4_0 and one unit of 32 values, sum += weight_scale * activation_scale * dot(codes - 8, activations).
//
// A lane is one column of the result, and meets four bytes of a row at a time. For many rows, a chunk of a
// panel is first expanded to 8 or 16 bits for each code, so every format has the same inner loop and is
// unpacked once for a whole block of rows. A single row (GEMV) reads the panels as they lie, and so do
// the two or four rows that remain after the full tiles, which in a small batch are all there is.
#pragma once

#include "codegen/common/blocks.h"
#include "codegen/cpu/matmul/float_gemm.h"
#include "codegen/cpu/matmul/quantized_activations.h"
#include "codegen/cpu/microkernels/byte_dots.h"

namespace fhc::cpu {

BlockReader reader_of(Kernel& kernel, ContractOp op);

/// Prefetches the weights for a GEMV that has reached `unit`, of the `units` in a panel.
void prefetch_stream(Kernel& kernel, const BlockReader& weights, int64_t units, const Index& column,
                     const Index& unit);

class QuantizedGemm {
public:
  /// `row_count` is the contraction's.
  QuantizedGemm(Kernel& kernel, ContractOp op, Dim row_count, const QuantizedActivations& left);

  /// Fills the block of `product`, whose columns are padded to whole panels and whose rows to an even number.
  void emit(Block block, const ScratchMatrix& product);

private:
  /// The weights of one unit, for a few vectors of columns. The terms are the runs' scales, then the offsets.
  struct Factors {
    int64_t vectors;
    function_ref<Val(int64_t part, int64_t vector)> codes;
    function_ref<Val(size_t term, int64_t vector)> term;
    bool are_expanded;
  };
  /// Sum i of a row gains vectors[i] * factor.
  struct Addend {
    Vals vectors;
    Val factor;
  };
  using Accumulate = function_ref<void(size_t row, ArrayRef<Addend>)>;
  static Vals added(Vals sums, ArrayRef<Addend> addends);

  void multiply_unit(ArrayRef<Index> records, const Factors& factors, Accumulate accumulate) const;
  void multiply_unexpanded(ArrayRef<Index> records, const Index& column, const Index& unit, int64_t vectors,
                           Accumulate accumulate) const;
  void multiply_expanded(ArrayRef<Index> records, const Index& unit, Accumulate accumulate) const;
  /// Gives each row's integer sums over one run of a unit.
  SmallVector<Vals> sum_run(ArrayRef<Index> records, const Factors& factors, const Run& run) const;
  void emit_gemv(const Block& block, const ScratchMatrix& product) const;
  void multiply_chunk(const Block& block, const Index& column, const Index& first_unit,
                      const ScratchMatrix& product) const;
  /// Gives, for each panel of a tile, where the weights lie that are multiplied after `unit`.
  SmallVector<Index> after_unit(const Index& column, const Index& unit) const;
  SmallVector<Index> records_of(const Index& tile, int64_t rows, const Index& unit) const;

  int64_t tile_columns() const { return vectors_ * lanes_; }
  BlockReader::Place place(const Index& column, const Index& unit) const;
  Val read_codes(const BlockReader::Place& place, int64_t part) const;
  Val read_term(const BlockReader::Place& place, size_t term) const;

  /// These give offsets in the expanded chunk, within which `unit` counts.
  Index codes_at(const Index& unit, int64_t part, int64_t vector) const;
  Index term_at(const Index& unit, size_t term, int64_t vector) const;
  void expand(const Index& column, const Index& first_unit, const Index& units) const;

  Kernel& kernel_;
  IndexBuilder& indices_;
  ContractOp op_;
  const QuantizedActivations& left_;
  Dim row_count_;
  BlockReader right_;
  Runs plan_;
  ByteDots dots_;
  int64_t lanes_;
  int64_t vectors_; ///< in a microkernel tile
  int64_t panels_;
  int64_t code_slots_; ///< in an expanded unit; each is a word for every column of a tile
  int64_t term_slots_; ///< likewise
  int64_t chunk_units_ = 0;
  Buffer expanded_;
};

} // namespace fhc::cpu
