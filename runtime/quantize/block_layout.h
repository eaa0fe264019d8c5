// Reading and writing the parts of a block, wherever its format puts them.
#pragma once

#include "runtime/quantize/codebook.h"

#include <span>

namespace fh::quantize {

/// A field of `count` integers, as moves of bits that are worked out once.
class FieldLayout {
public:
  FieldLayout(const Field& field, int64_t count);

  const Codebook& codebook() const { return codebook_; }
  /// Each number must be in the codebook, and the field's bits in the block must still be zeros.
  void write(const float* numbers, std::byte* block) const;
  void read(const std::byte* block, float* numbers) const;
  /// Gives each integer's bits as they are stored.
  void read_bits(const std::byte* block, uint16_t* bits) const;

private:
  /// Adjacent bits of one integer that lie in one byte.
  struct Move {
    uint16_t integer;
    uint16_t byte;
    uint8_t shift_in_integer;
    uint8_t shift_in_byte;
    uint8_t mask;
  };

  Codebook codebook_;
  int64_t count_;
  std::vector<Move> moves_;
};

struct BlockLayout {
  explicit BlockLayout(Format described);

  /// Gives the numbers that a block's codes stand for.
  void read_codes(const std::byte* block, float* numbers) const;

  Format format;
  /// The values that share a scale and an offset within a block: all of them, if it has no groups.
  int64_t group;
  FieldLayout codes;
  FieldLayout group_scales;
  FieldLayout group_offsets;
  FieldLayout grid_indices;
};

/// `place` is the block or the header. A real that the format lacks reads as 0.
float read_real(const Real& real, const std::byte* place);
void write_real(const Real& real, float value, std::byte* place);

/// The largest finite value of a real's type, and the smallest positive one that kernels do not flush to
/// zero.
float largest_real(const Real& real);
float smallest_real(const Real& real);
/// Rounds a value to the nearest finite one that the real's type can hold.
float nearest_real(const Real& real, double value);

} // namespace fh::quantize
