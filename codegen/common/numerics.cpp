#include "codegen/common/numerics.h"

#include "codegen/common/maths.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

unsigned width_of(mlir::Type type) { return type.getIntOrFloatBitWidth(); }

/// Rounds an f64 to the f32 whose last bit records that it is inexact, so that rounding it again to
/// 16 bits gives what rounding once would.
Val narrow_to_odd(Val wide) {
  OpBuilder& ops = wide.builder().ops;
  const Val nearest = cast_to<arith::TruncFOp>(ops.getF32Type(), wide);
  const Val back = cast_to<arith::ExtFOp>(ops.getF64Type(), nearest);
  const Val bits = bitcast(ops.getI32Type(), nearest);
  const Val toward_zero = select(abs(back) > abs(wide), bits - 1, bits);
  return bitcast(ops.getF32Type(), select(ne(back, wide), toward_zero | 1, bits));
}

/// Rounds an f32 to the nearest value of `dtype` if that is a 16-bit float, and otherwise leaves it.
Val rounded(Val x, DType dtype) {
  OpBuilder& ops = x.builder().ops;
  if (dtype == DType::f16) return from_memory(to_memory(x, dtype), dtype);
  if (dtype != DType::bf16) return x;
  const Val bits = bitcast(ops.getI32Type(), x);
  const Val nearest = select(ne(x, x), bits | 0x400000, bits + 0x7FFF + ((bits >> 16) & 1));
  return bitcast(ops.getF32Type(), nearest & ~0xFFFF);
}

/// If LLVM saw through a conversion it would compute in f16, and on a GPU flush that type's denormals with
/// those of f32.
Val convert_unseen(mlir::Type element, Val x, StringRef instruction, StringRef registers) {
  return each_lane(x.lanes(), [&](int64_t lane) {
    return x.builder().emit<LLVM::InlineAsmOp>(element, lane_of(x, lane).value(), instruction, registers,
                                               /*has_side_effects=*/false, /*is_align_stack=*/false,
                                               LLVM::TailCallKind::None, LLVM::AsmDialectAttr(),
                                               mlir::ArrayAttr());
  });
}

/// The first x86-64 has no instructions for f16, and LLVM would call a library for each lane.
bool lacks_halves(Builder& code) {
  return code.ops.getInsertionBlock()->getParent()->getParentOfType<LLVM::LLVMFuncOp>().getTargetCpu() ==
         "x86-64";
}

/// The exponents of f32 and f16 are biased this far apart, in f32's place.
constexpr int64_t half_rebias = (127 - 15) << 23;
constexpr double least_normal_half = 0x1p-14;

/// Widens an f16 without ever forming a denormal f32, which would be flushed to zero.
Val from_half_by_bits(Val half) {
  OpBuilder& ops = half.builder().ops;
  const Val bits = cast_to<arith::ExtUIOp>(ops.getI32Type(), half);
  const Val magnitude = bits & 0x7FFF;
  const Val normal = (magnitude << 13) + half_rebias;
  const Val denormal = cast_to<arith::SIToFPOp>(ops.getF32Type(), magnitude) * 0x1p-24;
  const Val positive = select(magnitude < 0x400, bitcast(ops.getI32Type(), denormal),
                              select(magnitude < 0x7C00, normal, normal + half_rebias));
  return bitcast(ops.getF32Type(), positive | ((bits & 0x8000) << 16));
}

Val to_half_by_bits(Val x) {
  OpBuilder& ops = x.builder().ops;
  const Val size = abs(x);
  const Val bits = bitcast(ops.getI32Type(), size);
  const Val normal = (bits - half_rebias + 0xFFF + ((bits >> 13) & 1)) >> 13;
  // The last place of a half's denormals is that of an f32 near 0.5.
  const Val denormal = bitcast(ops.getI32Type(), size + 0.5) & 0x7FF;
  const Val finite = select(size < least_normal_half, denormal, min(normal, 0x7C00));
  const Val sign = (bitcast(ops.getI32Type(), x) >> 16) & 0x8000;
  return cast_to<arith::TruncIOp>(ops.getI16Type(), select(ne(x, x), 0x7E00, finite) | sign);
}

Val from_half(Val bits) {
  OpBuilder& ops = bits.builder().ops;
  if (bits.builder().is_for_gpu) return convert_unseen(ops.getF32Type(), bits, "cvt.f32.f16 $0, $1;", "=f,h");
  if (lacks_halves(bits.builder())) return from_half_by_bits(bits);
  return cast_to<arith::ExtFOp>(ops.getF32Type(), bitcast(ops.getF16Type(), bits));
}

Val to_half(Val x) {
  OpBuilder& ops = x.builder().ops;
  if (x.builder().is_for_gpu) return convert_unseen(ops.getI16Type(), x, "cvt.rn.f16.f32 $0, $1;", "=h,f");
  if (lacks_halves(x.builder())) return to_half_by_bits(x);
  return bitcast(ops.getI16Type(), cast_to<arith::TruncFOp>(ops.getF16Type(), x));
}

Val to_float(Val x, DType from, DType to) {
  Builder& code = x.builder();
  const mlir::Type f64 = code.ops.getF64Type();
  const mlir::Type target = register_type(code, to);
  if (from == DType::boolean) return cast_to<arith::UIToFPOp>(target, x);
  if (to == widened(to)) {
    if (!x.is_float()) return cast_to<arith::SIToFPOp>(target, x);
    return to == DType::f64 ? cast_to<arith::ExtFOp>(target, x) : cast_to<arith::TruncFOp>(target, x);
  }
  if (!x.is_float()) x = cast_to<arith::SIToFPOp>(f64, x);
  return rounded(x.element() == f64 ? narrow_to_odd(x) : x, to);
}

Val saturated(Val x, mlir::Type integer) {
  const unsigned width = width_of(integer);
  const double limit = std::ldexp(1.0, static_cast<int>(width) - 1);
  const Val truncated = cast_to<arith::FPToSIOp>(integer, select(abs(x) < limit, x, 0));
  return select(x >= limit, llvm::maxIntN(width), select(x <= -limit, llvm::minIntN(width), truncated));
}

/// The machine traps on a divisor of 0, and on the lowest number over -1.
Val divide_integers(Function function, Val a, Val b) {
  const Val special = eq(b, 0) | eq(b, -1);
  const Val safe = select(special, 1, b);
  return function == Function::rem ? a % safe : select(special, a * b, a / safe);
}

Val shift(Function function, Val x, Val count) {
  const unsigned width = width_of(x.element());
  const Val safe = count & (width - 1);
  return select(eq(safe, count), function == Function::shl ? x << safe : shift_right_unsigned(x, safe), 0);
}

Val unrounded(Function function, ArrayRef<Val> operands) {
  const Val a = operands.front();
  const Val b = operands.back();
  Builder& code = a.builder();
  switch (function) {
  case Function::neg: return -a;
  case Function::abs: return abs(a);
  case Function::floor: return code.emit<LLVM::FFloorOp>(a.value());
  case Function::round: return code.emit<LLVM::RoundEvenOp>(a.value());
  case Function::sqrt: return code.emit<LLVM::SqrtOp>(a.value());
  case Function::exp: return maths::exp(a);
  case Function::expm1: return maths::expm1(a);
  case Function::log: return maths::log(a);
  case Function::log1p: return maths::log1p(a);
  case Function::tanh: return maths::tanh(a);
  case Function::sigmoid: return maths::sigmoid(a);
  case Function::erf: return maths::erf(a);
  case Function::sin: return maths::sin(a);
  case Function::cos: return maths::cos(a);
  case Function::add: return a + b;
  case Function::sub: return a - b;
  case Function::mul: return a * b;
  case Function::div: return a.is_float() ? a / b : divide_integers(function, a, b);
  case Function::rem: return divide_integers(function, a, b);
  case Function::pow: {
    const int64_t lanes = std::max(a.lanes(), b.lanes());
    return maths::pow(a.spread(lanes), b.spread(lanes));
  }
  case Function::max: return max(a, b);
  case Function::min: return min(a, b);
  case Function::eq: return eq(a, b);
  case Function::ne: return ne(a, b);
  case Function::lt: return a < b;
  case Function::le: return a <= b;
  case Function::bit_and: return a & b;
  case Function::bit_or: return a | b;
  case Function::bit_xor: return a ^ b;
  case Function::shl:
  case Function::shr: return shift(function, a, b);
  case Function::select: return select(a, operands[1], b);
  }
  llvm_unreachable("every function is handled");
}

} // namespace

mlir::Type register_type(Builder& code, DType dtype) {
  if (dtype == DType::boolean) return code.ops.getI1Type();
  return memory_type(code, widened(dtype));
}

mlir::Type memory_type(Builder& code, DType dtype) {
  if (dtype == DType::f64) return code.ops.getF64Type();
  if (dtype == DType::f32) return code.ops.getF32Type();
  return code.ops.getIntegerType(8 * byte_width(dtype));
}

Val from_memory(Val bits, DType dtype) {
  OpBuilder& ops = bits.builder().ops;
  switch (dtype) {
  case DType::boolean: return ne(bits, 0);
  case DType::f16: return from_half(bits);
  case DType::bf16: return bitcast(ops.getF32Type(), cast_to<arith::ExtUIOp>(ops.getI32Type(), bits) << 16);
  default: return bits;
  }
}

Val to_memory(Val value, DType dtype) {
  OpBuilder& ops = value.builder().ops;
  switch (dtype) {
  case DType::boolean: return cast_to<arith::ExtUIOp>(ops.getI8Type(), value);
  case DType::f16: return to_half(value);
  case DType::bf16:
    return cast_to<arith::TruncIOp>(ops.getI16Type(),
                                    shift_right_unsigned(bitcast(ops.getI32Type(), value), 16));
  default: return value;
  }
}

Val constant_of(Builder& code, mlir::Attribute number, DType dtype) {
  if (auto integer = dyn_cast<mlir::IntegerAttr>(number))
    return code.constant(register_type(code, dtype), integer.getInt());
  llvm::APFloat real = cast<mlir::FloatAttr>(number).getValue();
  bool inexact = false;
  if (dtype != widened(dtype))
    real.convert(dtype == DType::f16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat(),
                 llvm::APFloat::rmNearestTiesToEven, &inexact);
  return code.constant(register_type(code, dtype), real.convertToDouble());
}

Val convert(Val value, DType from, DType to) {
  if (from == to) return value;
  if (to == DType::boolean) return ne(value, 0);
  if (is_float(to)) return to_float(value, from, to);
  const mlir::Type integer = register_type(value.builder(), to);
  if (is_float(from)) return saturated(value, integer);
  if (from == DType::boolean) return cast_to<arith::ExtUIOp>(integer, value);
  return byte_width(to) > byte_width(from) ? cast_to<arith::ExtSIOp>(integer, value)
                                           : cast_to<arith::TruncIOp>(integer, value);
}

Val apply(Function function, ArrayRef<Val> operands, DType dtype) {
  return rounded(unrounded(function, operands), dtype);
}

Val identity_of(Builder& code, Function function, DType dtype) {
  const mlir::Type type = register_type(code, dtype);
  if (function == Function::add) return code.constant(type, 0);
  const bool lowest = function == Function::max;
  if (is_float(dtype))
    return code.constant(type, (lowest ? -1 : 1) * std::numeric_limits<double>::infinity());
  return code.constant(type, lowest ? llvm::minIntN(width_of(type)) : llvm::maxIntN(width_of(type)));
}

} // namespace fhc
