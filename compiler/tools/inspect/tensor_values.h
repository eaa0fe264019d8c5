// The values of a checkpoint's tensor of any type, quantized ones too, in little memory.
#pragma once

#include "runtime/checkpoints/checkpoint.h"

namespace fhc {

bool has_readable_values(const fh::io::TensorView& tensor);

/// Gives `take` the values [first, first + count) in order, some at a time.
void read_values(const fh::io::Checkpoint& checkpoint, const fh::io::TensorView& tensor, int64_t first,
                 int64_t count, const std::function<void(std::span<const double>)>& take);

} // namespace fhc
