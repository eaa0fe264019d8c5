#pragma once

#include "runtime/onnx/protos.h"

namespace fh::onnx {

/// Raises what ONNX Runtime's dynamic quantization spells out,
///
///     q, s, z = DynamicQuantizeLinear(x);  y = Cast(MatMulInteger(q, w, z, wz)) * (s * ws)
///
/// to MatMul(x, DequantizeLinear(w, ws, wz)). fhc's integer kernels round `x` themselves, with a scale for
/// each 32 values. That is finer than one for the tensor, and needs no pass to find its range.
void raise_dynamic_quantization(GraphProto& graph);

/// Takes zero points that are all 0 out of DequantizeLinear nodes, so that no matmul has to correct for them.
void drop_empty_zero_points(GraphProto& graph);

} // namespace fh::onnx
