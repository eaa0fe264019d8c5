// Dot products of bytes, by the best instructions that a target has. Every value here is a vector of i32,
// each lane of which holds four bytes, two halves or one sum.
#pragma once

#include "codegen/common/builder.h"
#include "codegen/cpu/target.h"

namespace fhc::cpu {

class ByteDots {
public:
  ByteDots(const Target& target, Dots kind) : kind_(kind), vector_bytes_(target.vector_bytes) {}

  /// A step's four bytes are multiplied at once, or as two parts: the even and then the odd ones, as halves.
  int64_t parts() const { return kind_ == Dots::halves ? 2 : 1; }
  Val part_of(Val codes, int64_t part) const;

  /// Gives the words in which activations meet those parts. `codes` are i16, and whole steps.
  Val words_of(Val codes) const;

  /// Whether a lane keeps two sums of 16 bits: one for the products of its first two bytes, one for the
  /// others. They wrap, so only their final values have to fit; but each pair of products must fit too.
  bool sums_in_halves() const { return kind_ == Dots::pairs; }

  /// Adds the products of `codes` and signed `activations` to `sums`, which may be null for zeros. The codes
  /// are unsigned, but for `sdot`.
  Val add(Val sums, Val codes, Val activations) const;
  /// Each lane's sum as an i32.
  Val total(Val sums) const;
  /// Replaces each byte, which is below 16, by that entry of the table.
  Val look_up(Val bytes, ArrayRef<int64_t> table) const;

private:
  bool is_wide() const { return vector_bytes_ == 64; }
  Val multiply_halves(Val a, Val b) const;

  Dots kind_;
  int64_t vector_bytes_;
};

} // namespace fhc::cpu
