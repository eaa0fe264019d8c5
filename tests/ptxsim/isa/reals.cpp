// Floating-point arithmetic. Approximate instructions give the exact result, rounded.
#include "tests/ptxsim/isa/formats.h"

namespace ptxsim {
namespace {

template <class T>
T real_add(T a, T b) {
  return a + b;
}
template <class T>
T real_sub(T a, T b) {
  return a - b;
}
template <class T>
T real_mul(T a, T b) {
  return a * b;
}
template <class T>
T real_div(T a, T b) {
  return a / b;
}
template <class T>
T real_fma(T a, T b, T c) {
  return std::fma(a, b, c);
}
template <class T>
T real_neg(T a) {
  return -a;
}
template <class T>
T real_abs(T a) {
  return std::fabs(a);
}
template <class T>
T with_sign(T sign, T a) {
  return std::copysign(a, sign);
}
template <class T>
T reciprocal(T a) {
  return 1 / a;
}
template <class T>
T root(T a) {
  return std::sqrt(a);
}
template <class T>
T reciprocal_root(T a) {
  return 1 / std::sqrt(static_cast<double>(a));
}
float power_of_two(float a) { return std::exp2(a); }
float logarithm(float a) { return std::log2(a); }
float sine(float a) { return std::sin(a); }
float cosine(float a) { return std::cos(a); }
float hyperbolic_tangent(float a) { return std::tanh(a); }

/// The hardware multiplies by a reciprocal, which is 0 for the largest divisors.
float divide_approximately(float a, float b) {
  return std::fabs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b;
}

/// -0 is less than +0, and a NaN loses unless it is to spread.
template <class T, bool Greatest, bool Spread>
T extreme(T a, T b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == Spread ? a : b;
  const bool less = a == b ? std::signbit(a) : a < b;
  return less != Greatest ? a : b;
}

/// Computes the fma of halves, rounded to odd. The product is exact in f64, and TwoSum recovers the error of
/// the sum, which decides the last bit.
float fma_to_odd(float a, float b, float c) {
  const double product = double{a} * b, sum = product + c, part = sum - product;
  const double error = (product - (sum - part)) + (c - part);
  const bool inexact = std::fabs(error) > 0, overshot = inexact && (error < 0) != (sum < 0);
  return round_to_odd(std::bit_cast<double>((std::bit_cast<uint64_t>(sum) - overshot) | inexact));
}

void lower_real(Instruction& in) {
  const Operation& operation = in.operation();
  const Type type = in.type();
  in.expect_operands(1 + operation.arity);
  Values sources;
  for (unsigned i = 0; i < operation.arity; ++i) sources.push_back(flush(in, in.source(1 + i, type), type));
  if (!type.is_half())
    return in.result(
        flush(in, clamp_result(in, apply_rounded(in.build, operation, sources, rounding_of(in))), type));

  Values results;
  for (unsigned element = 0; element < type.bits / 16U; ++element) {
    Values wide;
    for (const Value source : sources) wide.push_back(widen(in.build, source, type, element));
    results.push_back(clamp_result(in, in.build.apply(operation, wide)));
  }
  in.result(flush(in, narrow(in.build, results, type, Rounding::nearest), type));
}

/// Adds the forms that all formats have. `arithmetic` and `needs` apply to add, sub and mul.
template <class T>
void add_common(Forms& forms, const std::string& types, const std::string& arithmetic, Level needs) {
  forms.add({{"add " + arithmetic, lanewise<real_add<T>>, lower_real, needs},
             {"sub " + arithmetic, lanewise<real_sub<T>>, lower_real, needs},
             {"mul " + arithmetic, lanewise<real_mul<T>>, lower_real, needs},
             {"neg", lanewise<real_neg<T>>, lower_real},
             {"abs", lanewise<real_abs<T>>, lower_real},
             {"min", lanewise<extreme<T, false, false>>, lower_real},
             {"max", lanewise<extreme<T, true, false>>, lower_real}},
            types);
  if constexpr (std::is_same_v<T, float>)
    forms.add({{"min NaN", lanewise<extreme<T, false, true>>, lower_real},
               {"max NaN", lanewise<extreme<T, true, true>>, lower_real}},
              types);
}

template <class T>
void add_rounded(Forms& forms, const std::string& types) {
  forms.add({{"div", lanewise<real_div<T>>, lower_real},
             {"rcp", lanewise<reciprocal<T>>, lower_real},
             {"sqrt", lanewise<root<T>>, lower_real}},
            "rn|rz|rm|rp " + types);
}

} // namespace

void add_real_forms(Forms& forms) {
  add_common<float>(forms, "ftz? f32", "rn|rz|rm|rp? sat?", ampere);
  add_common<double>(forms, "f64", "rn|rz|rm|rp?", ampere);
  add_common<float>(forms, "ftz? f16|f16x2", "rn? sat?", ampere);
  add_common<float>(forms, "bf16|bf16x2", "rn?", hopper);
  add_rounded<float>(forms, "ftz? f32");
  add_rounded<double>(forms, "f64");
  forms.add({{"fma|mad rn|rz|rm|rp ftz? sat? f32", lanewise<real_fma<float>>, lower_real},
             {"fma|mad rn|rz|rm|rp f64", lanewise<real_fma<double>>, lower_real},
             {"fma rn ftz? sat|relu? f16|f16x2", lanewise<fma_to_odd>, lower_real},
             {"fma rn relu? bf16|bf16x2", lanewise<fma_to_odd>, lower_real},
             {"copysign f32", lanewise<with_sign<float>>},
             {"copysign f64", lanewise<with_sign<double>>},
             {"div full ftz? f32", lanewise<real_div<float>>, lower_real},
             {"div approx ftz? f32", lanewise<divide_approximately>, lower_real},
             {"rcp approx ftz? f32", lanewise<reciprocal<float>>, lower_real},
             {"rcp approx ftz f64", lanewise<reciprocal<double>>, lower_real},
             {"sqrt approx ftz? f32", lanewise<root<float>>, lower_real},
             {"rsqrt approx ftz? f32", lanewise<reciprocal_root<float>>, lower_real},
             {"rsqrt approx ftz? f64", lanewise<reciprocal_root<double>>, lower_real},
             {"ex2 approx ftz? f32", lanewise<power_of_two>, lower_real},
             {"ex2 approx f16|f16x2", lanewise<power_of_two>, lower_real},
             {"ex2 approx ftz bf16|bf16x2", lanewise<power_of_two>, lower_real, hopper},
             {"lg2 approx ftz? f32", lanewise<logarithm>, lower_real},
             {"sin approx ftz? f32", lanewise<sine>, lower_real},
             {"cos approx ftz? f32", lanewise<cosine>, lower_real},
             {"tanh approx f32|f16|f16x2", lanewise<hyperbolic_tangent>, lower_real},
             {"tanh approx bf16|bf16x2", lanewise<hyperbolic_tangent>, lower_real, hopper}});
}

} // namespace ptxsim
