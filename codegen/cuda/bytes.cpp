#include "codegen/cuda/bytes.h"

#include "codegen/common/numerics.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

namespace NVVM = mlir::NVVM;

/// Divides by one Newton step from the reciprocal. The quotient is exact wherever f32 can hold it, and takes
/// a third of a division's instructions.
Val divided(Val x, Operand divisor, Operand reciprocal) {
  const Val estimate = x * reciprocal;
  return mul_add(mul_add(-estimate, divisor, x), reciprocal, estimate);
}

} // namespace

Val permute_bytes(Operand low, Operand high, Operand choices) {
  Builder* code = nullptr;
  const SmallVector<Value> words = unify({low, high, choices}, code);
  return code->emit<mlir::LLVM::CallIntrinsicOp>(words[0].getType(),
                                                 code->ops.getStringAttr("llvm.nvvm.prmt"), words);
}

Val look_up_bytes(Val levels, ArrayRef<int64_t> table) {
  std::array<uint32_t, 4> words = {};
  for (const auto [level, number] : llvm::enumerate(table))
    words[level / 4] |= static_cast<uint32_t>(number + 128) << (level % 4 * 8);
  const Val eights = levels & in_each_byte(7);
  const Val choices = permute_bytes(eights | (eights >> 4), 0, 0x4420);
  const Val is_high = ((levels >> 3) & in_each_byte(1)) * 0xFF;
  const Val low = permute_bytes(words[0], words[1], choices) & ~is_high;
  return low | (permute_bytes(words[2], words[3], choices) & is_high);
}

Val read_step(IndexBuilder& indices, const Index& first, const Index& k_extent, Val filler, RowReader read) {
  constexpr int64_t width = Interleaving::step_values;
  const auto within_row = [&](const Index& k, int64_t lanes) {
    if (!filler) return read(k.along_lanes(lanes), {lanes});
    return select(indices.value(k) < indices.value(k_extent),
                  read(min(k, k_extent - lanes).along_lanes(lanes), {lanes}), filler);
  };
  return k_extent.is_multiple_of(width)
             ? within_row(first, width)
             : each_lane(width, [&](int64_t i) { return within_row(first + i, 1); });
}

/// This must round exactly as `ByteScale` does.
QuantizedStep quantize_values(Kernel& kernel, Val values) {
  // Adding this leaves the nearest integer in the low bits.
  constexpr double integer_place = 0x1.8p23;
  OpBuilder& ops = kernel.code.ops;
  const auto larger = [](Val a, Val b) { return max(a, b); };
  const Val largest = kernel.combine_lanes(fold_lanes(abs(values), larger), larger, 1, unit_steps);
  // An infinite value makes the scale NaN, through the correction in `divided`.
  const Val scale = divided(largest, 1.0 * max_activation, 1.0 / max_activation);
  const Val reciprocal = kernel.code.emit<NVVM::RcpApproxFtzF32Op>(scale.type(), scale.value());
  const Val codes = divided(values, scale, select(scale > 0, reciprocal, 0)) + integer_place;
  return {reinterpret(ops.getI32Type(),
                      cast_to<mlir::arith::TruncIOp>(ops.getI8Type(), bitcast(ops.getI32Type(), codes))),
          scale};
}

QuantizedStep quantize_step(Kernel& kernel, const Index& unit, int64_t k_extent, RowReader read) {
  const Index first = (unit * Format::unit) + (kernel.lane % unit_steps * Interleaving::step_values);
  const Val filler =
      k_extent % Format::unit == 0 ? Val() : identity_of(kernel.code, Function::add, DType::f32);
  return quantize_values(kernel, read_step(kernel.indices, first, k_extent, filler, read));
}

Val unsigned_codes(const BlockReader& reader, const BlockReader::Place& place, const Index& step) {
  const Val levels = reader.levels(place, step);
  if (reader.format.codes.table.empty()) return levels;
  return each_lane(levels.lanes(),
                   [&](int64_t i) { return look_up_bytes(lane_of(levels, i), reader.format.codes.table); });
}

Val dp4a(Val codes, Val activations, Val sum) {
  Builder& code = codes.builder();
  const auto bytes = [&](Val word) { return reinterpret(code.ops.getI8Type(), word).value(); };
  return each_lane(codes.lanes(), [&](int64_t i) {
    return code.emit<NVVM::DotAccumulate4WayOp>(sum.element(), bytes(lane_of(codes, i)),
                                                NVVM::DotAccumulateType::UNSIGNED, bytes(activations),
                                                NVVM::DotAccumulateType::SIGNED, lane_of(sum, i).value());
  });
}

} // namespace fhc::cuda
