#pragma once

#include "fh/formats/format.h"

#include <vector>

namespace fh::quantize {

/// The numbers that a field can stand for. A field that a format lacks stands for 1 alone.
class Codebook {
public:
  explicit Codebook(const Field& field);

  float lowest() const { return lowest_; }
  float highest() const { return highest_; }
  /// Whichever of the lowest and the highest is further from zero.
  float extreme() const { return -lowest_ > highest_ ? lowest_ : highest_; }
  /// The mean distance between neighbours.
  float step() const { return step_; }
  bool has_both_signs() const { return lowest_ < 0 && highest_ > 0; }
  bool is_table() const { return !nearest_by_halves_.empty(); }

  float nearest(float x) const { return is_table() ? nearest_in_table(x) : nearest_integer(x); }
  float nearest_integer(float x) const {
    // Floats of this size are 1 apart, so adding it rounds to an integer, with ties to even.
    constexpr float spaced_by_one = 0x1.8p23F;
    return (clamped(x) + spaced_by_one) - spaced_by_one;
  }
  float nearest_in_table(float x) const {
    return nearest_by_halves_[static_cast<int>(2 * (clamped(x) - lowest_))];
  }

  /// These two convert between a number and the bits that a block stores for it.
  uint8_t bits_of(float number) const { return bits_[static_cast<int>(number - lowest_)]; }
  float number_of(uint8_t bits) const { return numbers_[bits]; }

private:
  /// NaN gives the lowest.
  float clamped(float x) const { return std::min(highest_, std::max(lowest_, x)); }

  std::vector<float> numbers_;
  std::vector<uint8_t> bits_;
  /// The nearest number for each interval of one half. That is exact, since the midpoint of two integers is a
  /// multiple of one half.
  std::vector<float> nearest_by_halves_;
  float lowest_ = 1;
  float highest_ = 1;
  float step_ = 1;
};

} // namespace fh::quantize
