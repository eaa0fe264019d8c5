// The int8 arithmetic of quantized matmuls: dynamic quantization of activations, and weights' codes as words
// of four bytes, which `dp4a` and `mma` take.
//
// A unit is 32 adjacent values along K with one scale, and a step is four of them, which fill one word. If a
// unit's largest magnitude is 2.54, its scale is 2.54 / 127 = 0.02, and the value 1.0 gets the code 50.
#pragma once

#include "codegen/common/blocks.h"
#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

inline constexpr int64_t unit_steps = Interleaving::unit_steps;

/// One quantized step of activations. Eight adjacent lanes together hold a unit.
struct QuantizedStep {
  Val codes;
  Val scale;
};

/// This is PTX's `prmt`: each of the four low nibbles of `choices` picks one byte of the two words.
Val permute_bytes(Operand low, Operand high, Operand choices);
/// Replaces each byte of `levels` by 128 plus its entry in a table of up to 16 numbers.
Val look_up_bytes(Val levels, ArrayRef<int64_t> table);

using RowReader = function_ref<Val(Index k, const Lanes&)>;

/// Reads the four values from `first` on, in a row of `k_extent` values. Positions past the row give
/// `filler`; without a filler, all four must lie within the row.
Val read_step(IndexBuilder& indices, const Index& first, const Index& k_extent, Val filler, RowReader read);

/// Quantizes each lane's step. The whole warp must call this.
QuantizedStep quantize_values(Kernel& kernel, Val values);
/// Reads and quantizes the lane's step of a unit. Positions past the row count as zeros.
QuantizedStep quantize_step(Kernel& kernel, const Index& unit, int64_t k_extent, RowReader read);

/// Gives a step's codes as unsigned bytes. The caller must still subtract `zero_byte`.
Val unsigned_codes(const BlockReader& reader, const BlockReader::Place& place, const Index& step);
inline int64_t zero_byte(const Format& format) {
  return format.codes.table.empty() ? format.codes.zero_level() : 128;
}

/// For each lane of `codes`, adds to `sum` the dot product of four unsigned and four signed bytes.
Val dp4a(Val codes, Val activations, Val sum);

} // namespace fhc::cuda
