// Tensors of safetensors files whose scales lie in a tensor beside them, and which are read as a quantized
// format. docs/checkpoints.md has the details.
//
//   FP8     NAME is f8_e4m3, with NAME_scale_inv for each tile, or NAME_scale for each row or for all
//   MXFP4   NAME_blocks is u8 [..., blocks, 16], with an exponent for each block in NAME_scales
#pragma once

#include "runtime/checkpoints/derived_tensors.h"
#include "runtime/settings/settings.h"

#include <functional>

namespace fh::io {

/// Lists each such pair as one tensor. `config` is called only if there is FP8, and `file` is for messages.
void gather_scaled_tensors(std::vector<TensorView>& tensors, DerivedTensors& derived,
                           const std::function<Settings()>& config, const std::string& file);

/// Gives the type and the shape that codes with these scales are listed with.
TensorView scaled_listing(const TensorView& codes, const TensorScales& scales);
std::vector<std::byte> scaled_bytes(const TensorView& codes, const TensorScales& scales);

} // namespace fh::io
