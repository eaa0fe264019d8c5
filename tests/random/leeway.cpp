#include "tests/random/leeway.h"

#include "compiler/driver/pipeline.h"
#include "compiler/ir/build.h"
#include "compiler/passes/passes.h"
#include "compiler/reference/evaluate.h"
#include "tests/support/harness/expected.h"

#include <llvm/Support/FormatVariadic.h>

#include <cfloat>
#include <cmath>

namespace fh::test {
namespace {

using fhc::type_of;

/// A comparison or a rounding that a kernel can flip is flipped by about every second perturbed run, so this
/// many runs are very unlikely to miss it.
constexpr int most_runs = 48;
constexpr double margin = 4;
/// The runs cycle through these bounds on their errors, in units in the last place. The small bounds let
/// values round to the same number, as they may in a kernel.
constexpr std::array<double, 6> roughness = {16, 1, 16, 0, 16, 4};

double last_place(DType dtype) { return dtype == f64 ? DBL_EPSILON : FLT_EPSILON; }

/// SplitMix64's finaliser.
uint64_t mixed(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// How many terms each result of the op adds up, or 0.
int64_t terms_of(mlir::Operation* op) {
  const auto most = [](mlir::Value value) { return std::max<int64_t>(type_of(value).max_bytes(), 1); };
  if (isa<fhc::ContractOp>(op)) return type_of(op->getOperand(0)).extent(-1).max();
  if (isa<fhc::AttentionOp>(op)) return type_of(op->getOperand(1)).extent(-3).max() + 1;
  if (auto sums = dyn_cast<fhc::CumsumOp>(op)) return type_of(sums).extent(sums.getAxis()).max();
  if (auto sums = dyn_cast<fhc::ReduceOp>(op); sums && sums.getFunction() == Function::add)
    return most(op->getOperand(0)) / most(sums);
  if (auto sums = dyn_cast<fhc::ScatterOp>(op); sums && sums.getAccumulate())
    return most(sums.getIndices()) / byte_width(type_of(sums.getIndices()).dtype);
  return 0;
}

double mean_magnitude(const Array& array) {
  double sum = 0;
  for (const Number& element : array.elements) sum += std::abs(element.real);
  return std::isfinite(sum) ? sum / static_cast<double>(std::max<int64_t>(array.size(), 1)) : 0;
}

/// Returns the tolerance of an element that no perturbed run changes.
double least_leeway(Number want, DType dtype) {
  if (!is_float(dtype) || !std::isfinite(want.real)) return 0;
  return 2 * ((last_place(dtype) * std::abs(want.real)) + (dtype == f64 ? DBL_MIN : FLT_MIN));
}

/// Returns the absolute difference. It is infinite for unequal integers, and for unequal floats that are not
/// both finite.
double distance_between(Number a, Number b, DType dtype) {
  if (!is_float(dtype)) return a.integer == b.integer ? 0 : infinity;
  if (a.real == b.real || (std::isnan(a.real) && std::isnan(b.real))) return 0;
  return std::isfinite(a.real - b.real) ? std::abs(a.real - b.real) : infinity;
}

/// Tells whether the compiler will make attention of the graph's ops. It asks a copy, so that a fault of that
/// pass cannot reach the evaluator.
bool spells_out_attention(mlir::ModuleOp module) {
  const mlir::OwningOpRef<mlir::ModuleOp> copy = module.clone();
  fhc::raise_attention(*copy);
  return copy.get()->walk([](fhc::AttentionOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

} // namespace

class Leeway::RoughEvaluator {
public:
  RoughEvaluator(const std::string& text, bool is_coarse) : module_(fhc::parse_model(text, *context_)) {
    const bool has_gradient = text.find("fh.grad ") != std::string::npos;
    const bool decomposes = has_gradient && text.find("fh.attention ") != std::string::npos;
    const bool fuses_gradient = decomposes || (has_gradient && spells_out_attention(*module_));
    if (decomposes) fhc::decompose_attention(*module_);
    fhc::derive_gradients(*module_);
    module_->walk([&](mlir::Operation* op) {
      if (op->getNumResults() != 1 || !is_float(type_of(op->getResult(0)).dtype)) return;
      if (auto map = dyn_cast<fhc::MapOp>(op)) return roughen(map);
      if (auto matrix = dyn_cast<fhc::DequantizeOp>(op)) {
        let_err(matrix, 1.0 / 16);
        errors_[matrix].hides_offset = formats::parse(matrix.getFormat()).offset.exists();
      }
      // The sums over the keys in attention's gradient are products in its kernel.
      const bool is_product = fuses_gradient || isa<fhc::ContractOp, fhc::AttentionOp>(op);
      if (const int64_t terms = terms_of(op); terms > 0)
        roughen_sum(op, static_cast<double>(terms), is_coarse && is_product);
    });
  }

  std::vector<Arrays> run(const Instance& instance, int number) {
    uint64_t count = 0;
    const auto disturb = [&](mlir::Value value, Array& array) {
      add_error(array, errors_.lookup(value), number, count);
    };
    std::vector<Arrays> all;
    Arrays state;
    for (const Instance::Call& call : instance.calls) {
      fhc::reference::Results results = fhc::reference::evaluate(
          *module_, call.entry, {call.sizes, call.inputs, instance.parameters, state}, disturb);
      state = std::move(results.state);
      all.push_back(std::move(results.outputs));
      if (instance.has_state)
        all.back().merge(
            fhc::reference::evaluate(*module_, "state", {{}, {}, instance.parameters, state}).outputs);
    }
    return all;
  }

private:
  struct Error {
    double scale = 0;
    bool spares_exact = false; ///< the op rounds correctly, so a result that fits in f32 is exact
    uint64_t number = 0;
    /// A kernel multiplies a weight's code and its offset apart, so a weight near 0 errs as the others do.
    bool hides_offset = false;
    /// A kernel flushes denormals to zero, so a sum may lose that much of each of its terms.
    double terms = 0;
    double least = FLT_MIN; ///< the smallest f32 that is not flushed
  };

  /// Perturbs the array's elements. `number` identifies the run, and `count` counts its random draws so far.
  static void add_error(Array& array, const Error& error, int number, uint64_t& count) {
    // In every second run the equal elements of a tensor err alike, so that ties survive.
    const bool keeps_ties = number % 2 == 0;
    const bool flushes = number % 3 == 0;
    if (array.dtype != f32 && array.dtype != f64) return;
    const double reach = error.scale * roughness[number / 2 % roughness.size()] * last_place(array.dtype);
    const uint64_t salt = mixed((error.number * most_runs) + number);
    const double offset = error.hides_offset ? mean_magnitude(array) : 0;
    for (Number& element : array.elements) {
      double& x = element.real;
      if (reach != 0 && (!error.spares_exact || static_cast<float>(x) != x)) {
        const uint64_t bits = mixed(salt + (keeps_ties ? std::bit_cast<uint64_t>(x) : ++count));
        const double direction = 0x1p-63 * static_cast<double>(static_cast<int64_t>(bits));
        const double share = reach * direction;
        x = std::abs(x) < offset ? x + (offset * share) : x * (1 + share);
        if (flushes && array.dtype == f32 && x != 0) x += error.terms * FLT_MIN * direction;
      }
      if (array.dtype == f32) x = flushes && std::abs(x) < error.least ? x * 0 : static_cast<float>(x);
    }
  }

  void let_err(mlir::Value value, double scale, bool spares_exact = false) {
    errors_.insert({value, {scale, spares_exact, errors_.size()}});
  }

  /// A 16-bit function is computed in f32, and errs before it is rounded.
  void roughen(fhc::MapOp op) {
    using enum Function;
    const Function function = op.getFunction();
    const bool rounds_correctly = llvm::is_contained({add, sub, mul, div, sqrt}, function);
    if (!rounds_correctly && !info(function).is_costly) return;
    const DType dtype = type_of(op).dtype;
    mlir::Value result = op;
    if (dtype != widened(dtype)) {
      mlir::OpBuilder builder(op);
      fhc::GraphBuilder graph(builder, op.getLoc());
      result = graph.map(function, llvm::map_to_vector(op.getInputs(),
                                                       [&](mlir::Value x) { return graph.convert(x, f32); }));
      op.replaceAllUsesWith(graph.convert(result, dtype));
      op.erase();
    }
    let_err(result, 1, rounds_correctly);
    // This is the bound that docs/accuracy.md gives, and that the test of the maths functions holds.
    if (function == exp) errors_[result].least = std::exp2(-125.5);
  }

  /// A sum errs in proportion to its terms, however they cancel. A long one errs by more, since equal terms
  /// all round the same way.
  void roughen_sum(mlir::Operation* op, double terms, bool is_coarse) {
    const bool is_rounded = is_coarse && type_of(op->getResult(0)).dtype == f32;
    const double of_operands = is_rounded ? 0x1p11 : std::max(1.0, std::sqrt(terms) / 16);
    mlir::OpBuilder builder(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      const Type& type = type_of(operand.get());
      operand.set(fhc::GraphBuilder(builder, op->getLoc()).create<fhc::BarrierOp>(type, operand.get()));
      let_err(operand.get(), of_operands);
    }
    let_err(op->getResult(0), std::max(1.0, terms / 128));
    errors_[op->getResult(0)].terms = terms;
  }

  std::unique_ptr<mlir::MLIRContext> context_ = fhc::make_context();
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  llvm::DenseMap<mlir::Value, Error> errors_;
};

Leeway::Leeway(const Instance& instance, bool is_coarse)
    : instance_(instance), expected_(expected_results(instance)), moved_(expected_.size()),
      rough_(std::make_unique<RoughEvaluator>(instance.text, is_coarse)) {
  for (size_t call = 0; call < expected_.size(); ++call)
    for (const auto& [name, array] : expected_[call]) moved_[call][name].resize(array.size());
}

Leeway::~Leeway() = default;

void Leeway::widen() {
  const std::vector<Arrays> results = rough_->run(instance_, runs_++);
  for (size_t call = 0; call < expected_.size(); ++call)
    for (const auto& [name, want] : expected_[call])
      for (auto [moved, a, b] :
           llvm::zip_equal(moved_[call][name], results[call].at(name).elements, want.elements))
        moved = std::max(moved, distance_between(a, b, want.dtype));
}

std::string Leeway::mismatch(const std::vector<RawOutputs>& results) {
  for (size_t call = 0; call < expected_.size(); ++call) {
    for (const auto& [name, wanted] : expected_[call]) {
      const DType dtype = wanted.dtype;
      const Array actual(dtype, wanted.shape, results[call].at(name));
      const std::vector<double>& moved = moved_[call][name];
      for (int64_t i = 0; i < wanted.size(); ++i) {
        const Number got = actual.elements[i];
        const Number want = wanted.elements[i];
        const double least = least_leeway(want, dtype);
        const auto is_outside = [&] {
          return distance_between(got, want, dtype) > least + (margin * moved[i]);
        };
        while (is_outside() && runs_ < most_runs) widen();
        if (!is_outside()) continue;
        const std::string place =
            llvm::formatv("call {0}, result {1}, element {2} of {3}", call, name, i, wanted.size());
        if (!is_float(dtype)) return llvm::formatv("{0} is {1}, not {2}", place, got.integer, want.integer);
        return llvm::formatv("{0} is {1:e8}, not {2:e8} within {3:e1}", place, got.real, want.real,
                             least + (margin * moved[i]));
      }
    }
  }
  return {};
}

} // namespace fh::test
