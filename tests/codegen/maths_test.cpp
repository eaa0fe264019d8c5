// The error of the f32 maths functions, against the C library's f64 ones.
// FHC_MATHS_STRIDE=1 in the environment tries every f32.
#include "runtime/host/session.h"
#include "tests/support/catch.h"
#include "tests/support/harness/jit.h"

#include <fh/fh.h>

#include <cfloat>
#include <cmath>

namespace fh::test {
namespace {

struct Subject {
  Function function;
  double (*exact)(double);
  double bound; ///< in units of the last place
};

const std::array<Subject, 9> subjects = {{
    {Function::exp, std::exp, 2.5},
    {Function::expm1, std::expm1, 2},
    {Function::log, std::log, 1},
    {Function::log1p, std::log1p, 1},
    {Function::tanh, std::tanh, 3},
    {Function::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 4},
    {Function::erf, std::erf, 2},
    {Function::sin, std::sin, 0.51},
    {Function::cos, std::cos, 0.51},
}};

constexpr int64_t batch = 1 << 18;

/// For each function, an entry of its name on a vector and one on a scalar.
std::string model_text() {
  Model model;
  const Dim count = model.dim("count", {.min = 2, .max = batch});
  for (const Subject& subject : subjects) {
    for (const Shape& shape : {Shape{count}, Shape{}}) {
      const Entry entry = model.entry(text(info(subject.function).name, shape.empty() ? " of one" : ""));
      entry.output("y", detail::map(subject.function, Operand(entry.input("x", f32, shape))));
    }
  }
  return to_mlir(model);
}

std::vector<float> run(host::Session& session, const Text& entry, std::span<const float> x) {
  std::vector<float> y(x.size());
  const std::array<const void*, 1> inputs = {x.data()};
  const std::array<void*, 1> outputs = {y.data()};
  session.call(host::require_entry(session.model(), entry.view()), {std::ssize(x)}, inputs, outputs);
  return y;
}

/// Where the functions change their method or their results leave the range of f32, and the neighbours.
std::vector<float> special_values() {
  std::vector<float> values;
  constexpr float pi = std::numbers::pi_v<float>;
  constexpr float root = std::numbers::sqrt2_v<float>;
  for (const float center :
       {0.F,        FLT_MIN, 0x1p-25F, 0.34657359F,   root / 2, 1.F,       root,      pi / 2, pi,
        4.F,        10.F,    86.99F,   87.33655F,     87.5F,    88.37626F, 88.72284F, 88.9F,  252.89821F,
        52516.434F, 1e6F,    0x1p24F,  7.7291789e28F, FLT_MAX,  INFINITY,  NAN})
    for (const float value : {center, std::nextafter(center, 0.F), std::nextafter(center, INFINITY)})
      values.insert(values.end(), {value, -value});
  return values;
}

double error_in_ulps(const Subject& subject, float x, float y) {
  if (std::fpclassify(x) == FP_SUBNORMAL) x = std::copysign(0.F, x);
  if (std::fpclassify(y) == FP_SUBNORMAL) y = std::copysign(0.F, y);
  const double exact = subject.exact(x);
  if (std::isnan(exact) || std::isnan(y)) return std::isnan(exact) && std::isnan(y) ? 0 : infinity;
  if (std::signbit(exact) != std::signbit(y)) return infinity;
  // Results are flushed to zero from a little above the least normal number.
  if (y == static_cast<float>(exact) && (y == 0 || std::isinf(y))) return 0;
  if (y == 0 && std::abs(exact) < 1.42 * FLT_MIN) return 0;
  return exact == 0 ? infinity : std::ldexp(std::abs(y - exact), FLT_MANT_DIG - 1 - std::ilogb(exact));
}

struct Worst {
  double ulps = 0;
  float at = 0;
};

Worst worst_error(host::Session& session, const Subject& subject) {
  const char* chosen = std::getenv("FHC_MATHS_STRIDE");
  const uint64_t stride = chosen != nullptr ? std::stoul(chosen) : 2039;
  Worst worst;
  std::vector<float> x = special_values();
  for (uint64_t bits = 0; bits <= UINT32_MAX; x.clear()) {
    for (; std::ssize(x) < batch; bits += stride)
      x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    const std::vector<float> y = run(session, info(subject.function).name, x);
    for (size_t i = 0; i < x.size(); ++i)
      if (const double ulps = error_in_ulps(subject, x[i], y[i]); ulps > worst.ulps) worst = {ulps, x[i]};
  }
  return worst;
}

int64_t scalars_that_differ(host::Session& session, std::string_view name) {
  std::vector<float> x = special_values();
  for (int i = -2000; i < 2000; ++i) x.push_back(static_cast<float>(i) / 97);
  const std::vector<float> together = run(session, name, x);
  int64_t count = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const float alone = run(session, text(name, " of one"), std::span(x).subspan(i, 1))[0];
    const bool same = std::bit_cast<uint32_t>(alone) == std::bit_cast<uint32_t>(together[i]);
    if (!same && !(std::isnan(alone) && std::isnan(together[i]))) ++count;
  }
  return count;
}

TEST_CASE("the maths functions keep their bounds, and give scalars and vectors the same bits") {
  for (const std::string& target : runnable_targets()) {
    const std::shared_ptr<const fh_model> model = compile_and_load(model_text(), target);
    host::Session session(*model, nullptr);
    for (const Subject& subject : subjects) {
      const std::string name(info(subject.function).name);
      const Worst worst = worst_error(session, subject);
      CAPTURE(target, name, worst.at);
      CHECK(worst.ulps <= subject.bound);
      CHECK(scalars_that_differ(session, name) == 0);
    }
  }
}

} // namespace
} // namespace fh::test
