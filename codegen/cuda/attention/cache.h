// Keys or values as they are kept, so that tensor cores can take them without a detour through f32.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

class Cached {
public:
  /// Each scale of bytes covers a whole head, or a multiple of so many channels.
  static constexpr int64_t least_scaled_run = 32;

  explicit Cached(Value tensor);

  /// f16 or bf16 if the tensor only widens such values, i8 if it is bytes times scales, and else its own.
  DType dtype() const { return dtype_; }
  bool is_16_bit() const { return byte_width(dtype_) == 2; }
  bool is_in_memory() const { return isa<mlir::BlockArgument>(source_); }
  int64_t width() const { return shape_of(tensor_).back().value(); }

  /// Elements in the form that memory gives to `dtype`.
  Val bits(Kernel& kernel, const Coordinates& at, const Lanes& lanes) const;
  /// All those of one head. There are none unless it has bytes.
  Vals scales(Kernel& kernel, Coordinates at) const;
  int64_t scale_count() const { return dtype_ == DType::i8 ? width() / scaled_run_ : 0; }
  /// The one among `scales` for this channel, or for the last.
  Val scale_of(ArrayRef<Val> scales, int64_t channel) const {
    return scales[std::min(channel, width() - 1) / scaled_run_];
  }

private:
  void find_bytes();
  Coordinates place_in_source(Kernel& kernel, const Coordinates& at, const Lanes& lanes) const;

  Value tensor_;
  Value source_; ///< of which it is a view, perhaps widened
  DType dtype_;
  Value codes_;
  Value scales_;
  int64_t scaled_run_ = 0;
};

} // namespace fhc::cuda
