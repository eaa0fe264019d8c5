#include "tests/support/harness/expected.h"

#include "compiler/reference/evaluate.h"

#include <llvm/Support/FormatVariadic.h>
#include <mlir/Parser/Parser.h>

#include <cfloat>
#include <cmath>

namespace fh::test {
namespace {

namespace reference = fhc::reference;

/// Whether two different 16-bit floats have no third between them.
bool are_neighbours(double a, double b, DType dtype) {
  const double middle = reference::rounded((a + b) / 2, dtype);
  return std::isfinite(middle) && (middle == a || middle == b);
}

bool is_same(double got, double want, DType dtype, Match match) {
  if (std::isnan(want)) return std::isnan(got);
  if (got == want) return match != Match::exact || std::signbit(got) == std::signbit(want);
  const double flushed = 2 * (dtype == f64 ? DBL_MIN : FLT_MIN);
  return got == 0 && std::abs(want) < flushed;
}

double tolerance_for(DType dtype, Match match) {
  if (match == Match::exact) return 0;
  return dtype == f64 ? 1e-12 : 1e-5;
}

std::string float_mismatch(const Array& actual, const Array& expected, Match match) {
  const DType dtype = expected.dtype;
  const double tolerance = tolerance_for(dtype, match);
  const auto wanted = [&](int64_t i) { return reference::rounded(expected.elements[i].real, dtype); };

  long double norm_squared = 0;
  for (int64_t i = 0; i < expected.size(); ++i)
    if (const long double want = wanted(i); std::isfinite(want)) norm_squared += want * want;
  const long double typical = match == Match::together ? std::sqrt(norm_squared / expected.size()) : 0;

  // An f32 that is right may still round to the other of two 16-bit neighbours, but seldom.
  int64_t flips_left = match != Match::exact && dtype != widened(dtype) ? 1 + (expected.size() / 500) : 0;
  long double error_squared = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double got = actual.elements[i].real;
    const double want = wanted(i);
    if (is_same(got, want, dtype, match)) continue;
    const long double error = std::abs(got - want);
    if (std::isfinite(want) && error < tolerance * (std::abs(want) + typical))
      error_squared += error * error;
    else if (flips_left-- <= 0 || !are_neighbours(got, want, dtype))
      return llvm::formatv("element {0} is {1:e9}, not {2:e9}", i, got, want);
  }
  if (error_squared <= tolerance * tolerance * norm_squared) return {};
  return llvm::formatv("the relative error is {0:e2} in norm",
                       static_cast<double>(std::sqrt(error_squared / norm_squared)));
}

} // namespace

std::vector<Arrays> expected_results(const Instance& instance) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<fhc::FhDialect>();
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(instance.text, &context);
  require(static_cast<bool>(module), "the dialect refuses what the DSL printed");

  std::vector<Arrays> all;
  Arrays state;
  for (const Instance::Call& call : instance.calls) {
    reference::Results results =
        reference::evaluate(*module, "main", {call.sizes, call.inputs, instance.parameters, state});
    state = std::move(results.state);
    if (instance.has_state)
      results.outputs.merge(reference::evaluate(*module, "state", {{}, {}, {}, state}).outputs);
    all.push_back(std::move(results.outputs));
  }
  return all;
}

std::string mismatch(const Array& actual, const Array& expected, Match match) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) return "the type is wrong";
  if (is_float(expected.dtype)) return float_mismatch(actual, expected, match);
  for (int64_t i = 0; i < expected.size(); ++i)
    if (actual.elements[i].integer != expected.elements[i].integer)
      return llvm::formatv("element {0} is {1}, not {2}", i, actual.elements[i].integer,
                           expected.elements[i].integer);
  return {};
}

} // namespace fh::test
