// The error of the maths functions, against the C library's in the next wider type.
// FHC_MATHS_STRIDE=1 in the environment tries every f32, and as many more f64. Catch's -s shows the errors.
#include "runtime/session/session.h"
#include "tests/support/catch.h"
#include "tests/support/harness/jit.h"

#include <fh/fh.h>

#include <cmath>
#include <random>

namespace fh::test {
namespace {

template <typename T>
constexpr bool is_f64 = std::is_same_v<T, double>;
template <typename T>
using Wider = std::conditional_t<is_f64<T>, long double, double>;
template <typename T>
using Limits = std::numeric_limits<T>;

/// The bounds are in units of the last place.
struct Subject {
  Function function;
  double f32_bound;
  double f64_bound;
};

constexpr std::array<Subject, 10> subjects = {{
    {Function::exp, 2.5, 1.5},
    {Function::expm1, 2, 2.5},
    {Function::log, 1, 1.5},
    {Function::log1p, 1, 1.5},
    {Function::tanh, 3, 3.5},
    {Function::sigmoid, 4, 3},
    {Function::erf, 2, 2},
    {Function::sin, 0.51, 3.5},
    {Function::cos, 0.51, 3.5},
    {Function::pow, 0.501, 45}, // 1e-14 of the result at most
}};

template <typename T>
T exact_value(Function function, T x, T y) {
  switch (function) {
  case Function::exp: return std::exp(x);
  case Function::expm1: return std::expm1(x);
  case Function::log: return std::log(x);
  case Function::log1p: return std::log1p(x);
  case Function::tanh: return std::tanh(x);
  case Function::sigmoid: return 1 / (1 + std::exp(-x));
  case Function::erf: return std::erf(x);
  case Function::sin: return std::sin(x);
  case Function::cos: return std::cos(x);
  default: return std::pow(x, y);
  }
}

constexpr int64_t batch = 1 << 15;

/// For each function, an entry of its name on vectors and one on scalars. Only pow reads y.
std::string model_text(DType dtype) {
  Model model;
  const Dim count = model.dim("count", {.min = 2, .max = batch});
  for (const Subject& subject : subjects) {
    for (const Shape& shape : {Shape{count}, Shape{}}) {
      const Entry entry = model.entry(text(info(subject.function).name, shape.empty() ? " of one" : ""));
      const Tensor x = entry.input("x", dtype, shape);
      const Tensor y = entry.input("y", dtype, shape);
      entry.output("z",
                   subject.function == Function::pow ? pow(x, y) : detail::map(subject.function, Operand(x)));
    }
  }
  return to_mlir(model);
}

template <typename T>
struct Arguments {
  std::vector<T> x;
  std::vector<T> y;

  void add(T first, T second = 0) {
    x.push_back(first);
    y.push_back(second);
  }
};

template <typename T>
std::vector<T> run(host::Session& session, const Text& entry, const Arguments<T>& arguments) {
  std::vector<T> z(arguments.x.size());
  const std::array<const void*, 2> inputs = {arguments.x.data(), arguments.y.data()};
  const std::array<void*, 1> outputs = {z.data()};
  session.call(host::require_entry(session.model(), entry.view()), {std::ssize(z)}, inputs, outputs);
  return z;
}

template <typename T>
std::vector<T> with_neighbours_and_signs(std::initializer_list<double> centers) {
  std::vector<T> values;
  for (const double wide : centers) {
    const T center = static_cast<T>(wide);
    for (const T value :
         {center, std::nextafter(center, T{0}), std::nextafter(center, Limits<T>::infinity())})
      values.insert(values.end(), {value, -value});
  }
  return values;
}

/// Where the functions change their method, results leave the range of a type, or an angle is all but a
/// multiple of pi / 2. For pow, every pair of the numbers that C treats specially.
template <typename T>
Arguments<T> special_arguments(Function function) {
  constexpr double pi = std::numbers::pi;
  constexpr double root = std::numbers::sqrt2;
  // clang-format off
  const std::vector<T> values = function == Function::pow
      ? with_neighbours_and_signs<T>({0, Limits<T>::min(), 0.5, 1, 2, 3, 126, 128, 1022, 1024, 0x1p23, 0x1p24,
                                      0x1p52, 0x1p53, 0x1p70, Limits<T>::max(), infinity, NAN})
      : with_neighbours_and_signs<T>({0, Limits<T>::min(), 0x1p-100, 0x1p-54, 0x1p-25, 0.34657359, root / 2, pi / 4,
                                      1, root, pi / 2, pi, 4, 6, 10, 20, 29 * pi / 2, 86.99, 87.33655, 87.5, 88.37626,
                                      88.72284, 88.9, 252.89821, 708.3964185322641, 708.6, 709.782712893384, 709.9, 750,
                                      52516.434, 1e6, 9206271 * pi / 2, 0x1p24, 7.7291789e28, 0x1.6ac5b262ca1ffp849,
                                      Limits<T>::max(), infinity, NAN});
  // clang-format on
  Arguments<T> arguments;
  for (const T x : values)
    for (const T y : function == Function::pow ? values : std::vector<T>{0}) arguments.add(x, y);
  return arguments;
}

/// Any bit pattern, a moderate number, or one near 1, in turns. The exponents spread x^y over the whole
/// range.
template <typename T>
Arguments<T> random_arguments(std::mt19937_64& random) {
  using Bits = std::conditional_t<is_f64<T>, uint64_t, uint32_t>;
  const auto within = [&](double limit) { return std::uniform_real_distribution(-limit, limit)(random); };
  Arguments<T> arguments;
  while (std::ssize(arguments.x) < batch) {
    for (const double wide :
         {double{std::bit_cast<T>(static_cast<Bits>(random()))}, within(2), within(8), within(750),
          std::exp2(within(30)), 1 + within(0.42), 1 + within(std::exp2(within(25) - 25)), within(1)}) {
      const T x = static_cast<T>(wide);
      const double y = within(1.02 * Limits<T>::max_exponent) / std::log2(std::abs(x));
      arguments.add(x, static_cast<T>(x < 0 ? std::round(y) : y));
    }
  }
  return arguments;
}

template <typename T>
T flushed(T x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(T{0}, x) : x;
}

template <typename T>
double error_in_ulps(Function function, T x, T y, T z) {
  const auto exact = exact_value<Wider<T>>(function, flushed(x), flushed(y));
  z = flushed(z);
  if (std::isnan(exact) || std::isnan(z)) return std::isnan(exact) && std::isnan(z) ? 0 : infinity;
  if (std::signbit(exact) != std::signbit(z)) return infinity;
  if (z == flushed(static_cast<T>(exact)) && (z == 0 || std::isinf(z))) return 0;
  // The f32 exponential is flushed to zero from a little above the least normal number.
  if (z == 0 && std::abs(exact) < (is_f64<T> || function == Function::pow ? 1 : 1.42) * Limits<T>::min())
    return 0;
  if (exact == 0 || std::isinf(exact)) return infinity;
  return static_cast<double>(std::ldexp(std::abs(z - exact), Limits<T>::digits - 1 - std::ilogb(exact)));
}

struct Worst {
  double ulps = 0;
  double x = 0;
  double y = 0;
};

template <typename T>
Worst worst_error(host::Session& session, Function function) {
  Worst worst;
  const auto measure = [&](const Arguments<T>& in) {
    const std::vector<T> z = run(session, info(function).name, in);
    for (size_t i = 0; i < z.size(); ++i)
      if (const double ulps = error_in_ulps(function, in.x[i], in.y[i], z[i]); ulps > worst.ulps)
        worst = {ulps, in.x[i], in.y[i]};
  };
  measure(special_arguments<T>(function));

  const char* chosen = std::getenv("FHC_MATHS_STRIDE");
  const uint64_t stride = chosen != nullptr ? std::stoul(chosen) : 2039;
  if (is_f64<T> || function == Function::pow) {
    std::mt19937_64 random(stride);
    for (uint64_t i = 0; i <= 4096 / stride; ++i) measure(random_arguments<T>(random));
    return worst;
  }
  for (uint64_t bits = 0; bits <= UINT32_MAX;) {
    Arguments<T> sweep;
    for (; std::ssize(sweep.x) < batch; bits += stride)
      sweep.add(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    measure(sweep);
  }
  return worst;
}

template <typename T>
int64_t scalars_that_differ(host::Session& session, Function function) {
  const std::string_view name = info(function).name;
  Arguments<T> in = special_arguments<T>(function);
  for (int i = -2000; i < 2000; ++i) in.add(static_cast<T>(i) / 97, static_cast<T>(i % 23) / 2);
  const std::vector<T> together = run(session, name, in);
  int64_t count = 0;
  for (size_t i = 0; i < together.size(); ++i) {
    const T alone = run<T>(session, text(name, " of one"), {{in.x[i]}, {in.y[i]}})[0];
    const bool same = alone == together[i] && std::signbit(alone) == std::signbit(together[i]);
    if (!same && !(std::isnan(alone) && std::isnan(together[i]))) ++count;
  }
  return count;
}

TEMPLATE_TEST_CASE("the maths functions keep their bounds, and give scalars and vectors the same bits", "",
                   float, double) {
  for (const std::string& target : runnable_targets()) {
    const std::shared_ptr<const fh_model> model =
        compile_and_load(model_text(is_f64<TestType> ? f64 : f32), target);
    host::Session session(*model, nullptr);
    for (const auto& [function, f32_bound, f64_bound] : subjects) {
      const std::string name(info(function).name);
      const Worst worst = worst_error<TestType>(session, function);
      CAPTURE(target, name, worst.x, worst.y);
      CHECK(worst.ulps <= (is_f64<TestType> ? f64_bound : f32_bound));
      CHECK(scalars_that_differ<TestType>(session, function) == 0);
    }
  }
}

} // namespace
} // namespace fh::test
