// Reads the KV cache in its stored type, so that tensor cores can take it without a detour through f32.
#pragma once

#include "codegen/cuda/kernel.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {

class Cached {
public:
  /// In an int8 cache, a scale covers a whole head or a multiple of this many channels.
  static constexpr int64_t least_scaled_run = 32;

  explicit Cached(Value tensor);

  /// This is f16 or bf16 if the tensor only widens such values, i8 if it is bytes times scales, and otherwise
  /// the tensor's own type.
  DType dtype() const { return dtype_; }
  bool is_16_bit() const { return byte_width(dtype_) == 2; }
  bool is_in_memory() const { return isa<mlir::BlockArgument>(storage_.source); }
  int64_t width() const { return shape_of(tensor_).back().value(); }

  /// Loads elements as the raw bits of `dtype`.
  Val bits(Kernel& kernel, const Coordinates& at, const Lanes& lanes) const;
  /// Loads all scales of one head. Only an int8 cache has any.
  Vals scales(Kernel& kernel, Coordinates at) const;
  int64_t scale_count() const { return dtype_ == DType::i8 ? width() / storage_.scaled_run : 0; }
  /// Picks the scale of a channel. Channels past the end get the last scale.
  Val scale_of(ArrayRef<Val> scales, int64_t channel) const {
    return scales[std::min(channel, width() - 1) / storage_.scaled_run];
  }

private:
  Coordinates place_in_source(Kernel& kernel, const Coordinates& at, const Lanes& lanes) const;

  Value tensor_;
  OperandStorage storage_;
  DType dtype_;
};

} // namespace fhc::cuda
