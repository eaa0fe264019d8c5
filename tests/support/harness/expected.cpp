#include "tests/support/harness/expected.h"

#include "compiler/passes/passes.h"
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
  if (match == Match::gradient && dtype != widened(dtype)) return dtype == f16 ? 0x1p-10 : 0x1p-7;
  if (match == Match::gradient) return 1e-4;
  return dtype == f64 ? 1e-12 : 1e-5;
}

std::string float_mismatch(const Array& actual, const Array& expected, Match match) {
  const DType dtype = expected.dtype;
  const double tolerance = tolerance_for(dtype, match);
  const auto wanted = [&](int64_t i) { return reference::rounded(expected.elements[i].real, dtype); };

  long double norm_squared = 0;
  for (int64_t i = 0; i < expected.size(); ++i)
    if (const long double want = wanted(i); std::isfinite(want)) norm_squared += want * want;
  const long double typical = match == Match::each ? 0 : std::sqrt(norm_squared / expected.size());
  const double noise_of_zero = dtype == f64 ? 1e-9 : 1e-5;
  const double noise = match == Match::gradient && typical < 1e-4 * noise_of_zero ? noise_of_zero : 0;

  // An f32 that is right may still round to the other of two 16-bit neighbours, but seldom.
  int64_t flips_left = match != Match::exact && dtype != widened(dtype) ? 1 + (expected.size() / 500) : 0;
  long double error_squared = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double got = actual.elements[i].real;
    const double want = wanted(i);
    if (is_same(got, want, dtype, match) || std::abs(got - want) < noise) continue;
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

struct Parsed {
  explicit Parsed(const std::string& text) {
    context.loadDialect<fhc::FhDialect>();
    module = mlir::parseSourceString<mlir::ModuleOp>(text, &context);
    require(static_cast<bool>(module), "the dialect refuses what the DSL printed");
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace

struct Reference::Module : Parsed {
  using Parsed::Parsed;
};

Reference::Reference(const std::string& text) : module_(std::make_shared<Module>(text)) {
  if (text.find("fh.grad ") == std::string::npos) return;
  fhc::decompose_attention(*module_->module);
  require(succeeded(fhc::differentiate(*module_->module)), "an op has no gradient rule");
}

Arrays Reference::call(const Instance::Call& call, const Arrays& parameters, Arrays& state) const {
  reference::Results results =
      reference::evaluate(*module_->module, call.entry, {call.sizes, call.inputs, parameters, state});
  state = std::move(results.state);
  return std::move(results.outputs);
}

Arrays Reference::whole_state(const Arrays& parameters, const Arrays& state) const {
  return reference::evaluate(*module_->module, "state", {{}, {}, parameters, state}).outputs;
}

std::string name_of(mlir::Operation* op) {
  if (auto map = dyn_cast<fhc::MapOp>(op)) return "map " + std::string(info(map.getFunction()).name);
  if (auto reduce = dyn_cast<fhc::ReduceOp>(op))
    return "reduce " + std::string(info(reduce.getFunction()).name);
  return op->getName().stripDialect().str();
}

std::set<std::string> all_ops() {
  std::set<std::string> names = {"reduce add", "reduce max", "reduce min"};
  for (const FunctionInfo& function : functions) names.insert("map " + std::string(function.name));
  Parsed empty("module {}");
  for (const mlir::RegisteredOperationName op : empty.context.getRegisteredOperationsByDialect("fh"))
    names.insert(op.stripDialect().str());
  names.erase("map");
  names.erase("reduce");
  return names;
}

std::set<std::string> ops_with_gradients(const Instance& instance) {
  const Parsed parsed(instance.text);
  llvm::DenseSet<mlir::Value> active;
  const auto is_active = [&](mlir::Value value) { return active.contains(value); };
  std::set<std::string> names;
  parsed.module.get()->walk([&](mlir::Operation* op) {
    if (!isa<fhc::InputOp, fhc::ReadOp>(op) && llvm::none_of(op->getOperands(), is_active)) return;
    for (const mlir::Value result : op->getResults()) {
      if (!is_float(fhc::type_of(result).dtype)) continue;
      active.insert(result);
      names.insert(name_of(op));
    }
  });
  return names;
}

std::vector<Arrays> expected_results(const Instance& instance) {
  const Reference reference(instance.text);
  std::vector<Arrays> all;
  Arrays state;
  for (const Instance::Call& call : instance.calls) {
    all.push_back(reference.call(call, instance.parameters, state));
    if (instance.has_state) all.back().merge(reference.whole_state(instance.parameters, state));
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
