// Per-token dynamic quantization. If the weights have one scale for each channel and the activations one for
// each row, both scales can wait until a sum is complete, and the whole sum is taken in integers.
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// This many products of 255 and 127 fit an i32.
constexpr int64_t max_depth = 1 << 16;

bool is_bytes_by_channel(const Format& format) {
  return format.has_header() && format.codes.width() == 8 && !format.group_scales.exists() &&
         !format.group_offsets.exists() && format.group >= Format::unit;
}

} // namespace

int64_t scale_rows(ModuleOp module) {
  int64_t count = 0;
  module.walk([&](ContractOp op) {
    if (!is_quantized(op) || shape_of(op.getLhs()).back().max() > max_depth ||
        !is_bytes_by_channel(right_storage_of(op).format()))
      return;
    op.setCompute(Compute::int8_row);
    ++count;
  });
  return count;
}

} // namespace fhc
