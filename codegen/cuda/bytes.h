// Activations and quantized weights as words of four bytes, which `dp4a` and `mma` take.
#pragma once

#include "codegen/common/blocks.h"
#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

inline constexpr int64_t unit_steps = Interleaving::unit_steps;

/// Four adjacent values of a unit, rounded. The eight lanes with one `lane / 8` hold the unit.
struct RoundedStep {
  Val codes;
  Val scale;
};

/// Each of the four low nibbles of `choices` picks a byte of the two words.
Val permute_bytes(Operand low, Operand high, Operand choices);
/// For each byte of `levels`, 128 more than its entry in a table of up to 16.
Val look_up_bytes(Val levels, ArrayRef<int64_t> table);

using RowReader = function_ref<Val(Index k, const Lanes&)>;

/// The four values from `first` on, in a row of `depth` after which there is `filler`. Without one, they must
/// lie within the row.
Val read_step(IndexBuilder& indices, const Index& first, const Index& k_extent, Val filler, RowReader read);

/// The whole warp must be here.
RoundedStep round_values(Kernel& kernel, Val values);
/// Reads and rounds the lane's step of a unit, with zeros after the row.
RoundedStep round_step(Kernel& kernel, const Index& unit, int64_t k_extent, RowReader read);

/// A step's codes as unsigned bytes, from which `zero_byte` has yet to be taken.
Val unsigned_codes(const BlockReader& reader, const BlockReader::Place& place, const Index& step);
inline int64_t zero_byte(const Format& format) {
  return format.codes.table.empty() ? format.codes.zero_level() : 128;
}

/// `sum` plus the products of unsigned and signed bytes, for each lane of `codes`.
Val dp4a(Val codes, Val activations, Val sum);

} // namespace fhc::cuda
