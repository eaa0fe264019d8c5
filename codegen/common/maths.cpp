// f32 is computed in line, by the same steps for any number of lanes; f64 and pow call the C library.
// Nothing here needs `mul_add` to be fused, and denormals count as zero.
#include "codegen/common/maths.h"

#include "codegen/common/maths_coefficients.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <limits>
#include <numbers>

namespace fhc::maths {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int fraction_bits = 23;

// Each `high` part is short enough for its product with a count of periods to be exact.
// NOLINTBEGIN(modernize-use-std-numbers)
constexpr double ln2_high = 0x1.62e4p-1;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;
constexpr double pi_high = 0x1.921fb54p+1;
constexpr double pi_low = 0x1.10b4611a62633p-29;
// NOLINTEND(modernize-use-std-numbers)

bool is_f64(const Val& x) { return x.element().isF64(); }

Val bits_of(const Val& x) {
  return bitcast(x.builder().ops.getIntegerType(x.element().getIntOrFloatBitWidth()), x);
}

// Unlike `max` and `min` these are one instruction on x86, and they too keep a NaN.
Val at_least(const Val& x, double low) { return select(x < low, low, x); }
Val at_most(const Val& x, double high) { return select(x > high, high, x); }

Val with_sign_of(const Val& sign, const Val& magnitude) {
  return sign.builder().emit<LLVM::CopySignOp>(magnitude.value(), sign.value());
}

/// For a function that is x to first order: keeps the sign of zero, and small numbers clear of underflow.
Val unless_tiny(const Val& x, const Val& result) { return select(abs(x) < 0x1p-25, x, result); }

Val polynomial(const Val& x, ArrayRef<float> terms) {
  Val sum = x.builder().constant(x.type(), terms.back());
  for (const float term : llvm::reverse(terms.drop_back())) sum = mul_add(sum, x, term);
  return sum;
}

/// Calls a function of the C library on each lane.
Val libm(StringRef name, ArrayRef<Operand> operands) {
  Builder* builder = nullptr;
  const SmallVector<Value> arguments = unify(operands, builder);
  const Val first(*builder, arguments.front());

  Operation* module = mlir::SymbolTable::getNearestSymbolTable(builder->ops.getBlock()->getParentOp());
  auto function = dyn_cast_or_null<LLVM::LLVMFuncOp>(mlir::SymbolTable::lookupSymbolIn(module, name));
  if (!function) {
    OpBuilder top = OpBuilder::atBlockBegin(&module->getRegion(0).front());
    const SmallVector<mlir::Type> parameters(arguments.size(), first.element());
    function = LLVM::LLVMFuncOp::create(top, builder->location, name,
                                        LLVM::LLVMFunctionType::get(first.element(), parameters));
  }
  if (!first.is_vector()) return builder->emit<LLVM::CallOp>(function, arguments);

  SmallVector<Value> results;
  for (int64_t lane = 0; lane < first.lanes(); ++lane) {
    const SmallVector<Value> scalars = llvm::map_to_vector(
        arguments, [&](Value whole) { return builder->emit<mlir::vector::ExtractOp>(whole, lane).value(); });
    results.push_back(builder->emit<LLVM::CallOp>(function, scalars).value());
  }
  return builder->emit<mlir::vector::FromElementsOp>(first.type(), results);
}

/// exp(x) = half_scale * 2 exp(rest), where |rest| <= ln 2 / 2. The scale is halved because 2^128 is no f32,
/// though 2^128 exp(rest) may be. In return, results flush to zero from 2^-125.5 down, not from 2^-126.
struct SplitExponent {
  Val half_scale;
  Val rest;
};

SplitExponent split_exponent(Val x) {
  // The sum rounds to an integer, whose low bits are the biased exponent of half the scale.
  constexpr double rounder = 0x1.8p23 + 126;
  x = at_most(at_least(x, -87.5), 88.9);
  const Val rounded = mul_add(x, std::numbers::log2e, rounder);
  const Val n = rounded - rounder;
  return {bitcast(x.element(), bits_of(rounded) << fraction_bits),
          mul_add(n, -ln2_low, mul_add(n, -ln2_high, x))};
}

/// log(x) + correction, for a correction that is small beside the result.
Val corrected_log(const Val& x, const Operand& correction) {
  // x = 2^n (1 + rest), where 1 + rest lies between the roots of 1/2 and 2.
  constexpr int32_t root_of_half = 0x3f3504f3;
  const Val exponent = (bits_of(x) - root_of_half) >> fraction_bits;
  const Val rest = bitcast(x.element(), bits_of(x) - (exponent << fraction_bits)) - 1.0;
  const Val n = cast_to<arith::SIToFPOp>(x.element(), exponent);

  const Val small =
      mul_add(rest * rest, polynomial(rest, coefficients::log1p), mul_add(n, ln2_low, correction));
  const Val ordinary = select(x < infinity, mul_add(n, ln2_high, rest + small), x);
  return select(eq(x, 0.0), -infinity, select(x < 0.0, std::numeric_limits<double>::quiet_NaN(), ordinary));
}

enum class Wave { sine, cosine };

Val wave(const Val& x, Wave kind) {
  const StringRef name = kind == Wave::sine ? "sin" : "cos";
  if (is_f64(x)) return libm(name, {x});
  Builder& builder = x.builder();
  const Val wide = cast_to<arith::ExtFOp>(builder.ops.getF64Type(), x);

  // sin(x) = (-1)^k sin(x - k pi), and cos(x) = (-1)^k sin(x - (k - 1/2) pi).
  constexpr double rounder = 0x1.8p52;
  const double phase = kind == Wave::sine ? 0.0 : 0.5;
  const Val rounded = mul_add(wide, std::numbers::inv_pi, phase) + rounder;
  const Val periods = rounded - rounder - phase;
  const Val rest = mul_add(periods, -pi_low, mul_add(periods, -pi_high, wide));
  const Val sine = rest * polynomial(rest * rest, coefficients::sin);
  const Val near = bitcast(wide.element(), bits_of(sine) ^ (bits_of(rounded) << 63));

  // Only the huge lanes take the library's result, so no lane depends on its neighbours.
  const Val huge = abs(x) > 0x1p24;
  const Vals result = builder.branch(
      any_lane(huge), [&] { return Vals{select(huge, libm(name, {wide}), near)}; },
      [&] { return Vals{near}; });
  return cast_to<arith::TruncFOp>(x.element(), result.front());
}

} // namespace

Val exp(Val x) {
  if (is_f64(x)) return libm("exp", {x});
  const auto [half_scale, rest] = split_exponent(x);
  return half_scale * mul_add(rest, polynomial(rest, coefficients::exp), 2.0);
}

Val expm1(Val x) {
  if (is_f64(x)) return libm("expm1", {x});
  const auto [half_scale, rest] = split_exponent(x);
  const Val of_rest = mul_add(rest * rest, polynomial(rest, coefficients::expm1), rest);
  return unless_tiny(x, mul_add(half_scale, of_rest, half_scale - 0.5) * 2.0);
}

Val log(Val x) { return is_f64(x) ? libm("log", {x}) : corrected_log(x, -0.0); }

Val log1p(Val x) {
  if (is_f64(x)) return libm("log1p", {x});
  const Val sum = x + 1.0;
  const Val lost = x - (sum - 1.0);
  return unless_tiny(x, corrected_log(sum, lost / sum));
}

Val tanh(Val x) {
  if (is_f64(x)) return libm("tanh", {x});
  const Val grown = expm1(at_most(abs(x), 10.0) * 2.0);
  return with_sign_of(x, grown / (grown + 2.0));
}

Val sigmoid(Val x) { return 1.0 / (exp(-x) + 1.0); }

Val erf(Val x) {
  if (is_f64(x)) return libm("erf", {x});
  const Val tail = 1.0 - exp(polynomial(at_most(abs(x), 4.0) - 1.0, coefficients::erf_tail));
  // Near the least normal number, the smaller term of the sum would be flushed to zero.
  const Val middle = select(abs(x) < 0x1p-100, x * (2 * std::numbers::inv_sqrtpi),
                            mul_add(x, polynomial(x * x, coefficients::erf), x));
  return select(abs(x) < 1.0, middle, with_sign_of(x, tail));
}

Val sin(Val x) { return wave(x, Wave::sine); }
Val cos(Val x) { return wave(x, Wave::cosine); }

Val pow(Val base, Val exponent) { return libm(is_f64(base) ? "pow" : "powf", {base, exponent}); }

} // namespace fhc::maths
